"""Lockstep as a contender: its engine alone, and `serve` as a client sees it."""

import json
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.bench.lines import Line, Work
from tests.bench.measurements import DECODE_TOKENS, PREFILL_TOKENS, BenchError, Speed, run_for_json
from tests.bench.peer import Peer
from tests.support.cluster import Server, serve
from tests.support.lifecycle import peak_bytes
from tests.support.paths import TEST_TOOLS
from tests.support.protos import text_model_pb2
from tests.support.shapes import Shape

PAGE_TOKENS = 32


def _quantize(weights: str) -> str:
    return f"--quantize={'none' if weights == 'bf16' else weights}"


def measure_engine(folder: Path, threads: int, **other_flags: object) -> Speed:
    flags = {
        "model": folder,
        "threads": threads,
        "prefill": PREFILL_TOKENS,
        "decode": DECODE_TOKENS,
    } | other_flags
    words = [f"--{name}={value}" for name, value in flags.items()]
    return Speed(**run_for_json(TEST_TOOLS / "engine_bench", *words))


@contextmanager
def cpu_server(model: object, threads: int, *flags: object) -> Iterator[Server]:
    """Unless `flags` ask for it, without speculation, which thrives on random weights' loops."""
    common = ["--device=cpu", f"--threads={threads}", "--speculate=off"]
    with ExitStack() as running:
        try:
            server = running.enter_context(serve(model, *common, *flags))
        except AssertionError as error:
            raise BenchError(str(error)) from error
        yield server


def time_generate(server: Server, prompt: list[int], max_tokens: int, **options: float) -> float:
    """The seconds that an answer of just `max_tokens` takes."""
    length = {"max_tokens": max_tokens, "ignore_eos": True}
    request = text_model_pb2.GenerateRequest(prompt_ids=prompt, options=length | options)
    start = time.perf_counter()
    tokens = sum(len(message.tokens) for message in server.text_model.Generate(request))
    if tokens != max_tokens:
        raise BenchError(f"asked for {max_tokens} tokens and got {tokens}")
    return time.perf_counter() - start


class Lockstep(Peer):
    name, key = "Lockstep", "lockstep"

    def install(self) -> str:
        return "this tree"

    def prepare(self, shape: Shape, line: Line) -> str:
        shape.checkpoint(self.cache)
        return "its defaults, without speculation"

    def measure(self, shape: Shape, line: Line) -> float:
        engine = self.keep((shape, line.weights), lambda: self._engine(shape, line.weights))
        is_prefill = line.work is Work.PREFILL
        work = (PREFILL_TOKENS, 0, 0) if is_prefill else (0, DECODE_TOKENS, line.depth)
        assert engine.stdin and engine.stdout and engine.stderr
        if engine.poll() is None:
            print(*work, file=engine.stdin, flush=True)
        answer = engine.stdout.readline()
        if not answer:
            raise BenchError(f"engine_bench ended with {engine.wait()}:\n{engine.stderr.read()}")
        return float(json.loads(answer)["prefill" if is_prefill else "decode"])

    def server(self, shape: Shape) -> str:
        """The prefix cache is on, and finds nothing in fresh prompts."""
        folder = shape.checkpoint(self.cache)
        return self.keep(shape, lambda: cpu_server(folder, self.threads)).http_url

    def _engine(self, shape: Shape, weights: str) -> subprocess.Popen[str]:
        flags = [
            f"--model={shape.checkpoint(self.cache)}",
            f"--threads={self.threads}",
            _quantize(weights),
        ]
        command = [str(TEST_TOOLS / "engine_bench"), "--on_demand", *flags]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


@dataclass
class Served:
    speed: Speed
    launch_seconds: float  # From the start of the process to the first token.
    peak_rank_bytes: int  # Of the largest rank.
    kv_tokens: int  # How many the cache held by then.


def measure_served(shape: Shape, folder: Path, tp: int, threads: int, weights: str) -> Served:
    """Starts a server with `threads` for each rank, warms it up, and times it."""
    with (folder / "model.safetensors").open("rb") as file:
        while file.read(1 << 24):  # Warms the page cache.
            pass

    lengths = []

    def seconds(prompt_tokens: int, max_tokens: int) -> float:
        lengths.append(prompt_tokens + max_tokens - 1)
        prompt = random.choices(range(shape.vocabulary), k=prompt_tokens)
        return time_generate(server, prompt, max_tokens, temperature=0)

    launch = time.perf_counter()
    with cpu_server(folder, threads, f"--tp={tp}", _quantize(weights)) as server:
        seconds(16, 1)
        launch_seconds = time.perf_counter() - launch
        seconds(PREFILL_TOKENS, 1)
        speed = Speed(
            PREFILL_TOKENS / seconds(PREFILL_TOKENS, 1), DECODE_TOKENS / seconds(1, DECODE_TOKENS)
        )
        peak = max(peak_bytes(worker.pid) for worker in server.process.workers())
    # Only full pages stay cached.
    kv_tokens = sum(length // PAGE_TOKENS * PAGE_TOKENS for length in lengths)
    return Served(speed, launch_seconds, peak, kv_tokens)
