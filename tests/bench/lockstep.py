"""Lockstep as a contender: its engine alone, and `serve` as a client sees it."""

import io
import json
import random
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stdout,
)
from dataclasses import dataclass
from pathlib import Path

from tests.bench.lines import Line, Work
from tests.bench.measurements import DECODE_TOKENS, PREFILL_TOKENS, BenchError, Speed, run_for_json
from tests.bench.peer import Peer
from tests.bench.shapes import Shape
from tests.support.cluster import Server, serve
from tests.support.paths import TEST_TOOLS
from tests.support.protos import text_model_pb2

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

    def server(self, shape: Shape) -> AbstractContextManager[str]:
        """The prefix cache is on, and finds nothing in fresh prompts."""
        folder = shape.checkpoint(self.cache)
        return nullcontext(self.keep(shape, lambda: quiet_server(folder, 1, self.threads)).http_url)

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


@contextmanager
def quiet_server(
    folder: Path, tp: int, threads: int, numerics: str = "exact", weights: str = "bf16"
) -> Iterator[Server]:
    """Without speculation, which would thrive on the loops that random weights fall into."""
    flags = [f"--tp={tp}", f"--threads={threads}", f"--numerics={numerics}", _quantize(weights)]
    running = ExitStack()
    try:
        server = running.enter_context(serve(folder, "--device=cpu", "--speculate=off", *flags))
    except AssertionError as error:
        raise BenchError(str(error)) from error
    try:
        yield server
    finally:
        with redirect_stdout(io.StringIO()):  # A server prints its log as it ends.
            running.close()


def measure_served(shape: Shape, folder: Path, tp: int, threads: int, weights: str) -> Served:
    """Starts a server with `threads` for each rank, warms it up, and times it."""
    with (folder / "model.safetensors").open("rb") as file:
        while file.read(1 << 24):  # Warms the page cache.
            pass

    lengths = []

    def seconds(prompt_tokens: int, max_tokens: int) -> float:
        lengths.append(prompt_tokens + max_tokens - 1)
        request = text_model_pb2.GenerateRequest(
            prompt_ids=random.choices(range(shape.vocabulary), k=prompt_tokens),
            options={"max_tokens": max_tokens, "temperature": 0, "ignore_eos": True},
        )
        start = time.perf_counter()
        tokens = sum(len(message.tokens) for message in server.text_model.Generate(request))
        if tokens != max_tokens:
            raise BenchError(f"asked for {max_tokens} tokens and got {tokens}")
        return time.perf_counter() - start

    launch = time.perf_counter()
    with quiet_server(folder, tp, threads, weights=weights) as server:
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


def peak_bytes(pid: int) -> int:
    """The most resident memory that a process has had, shared libraries included."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(kilobytes)
