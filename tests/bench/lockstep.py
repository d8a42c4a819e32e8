"""Lockstep as a contender: its engine alone, and `serve` as a gRPC client sees it."""

import io
import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from tests.bench.measurements import DECODE_TOKENS, PREFILL_TOKENS, Speed, run_for_json
from tests.bench.shapes import Shape
from tests.support.cluster import Server, serve
from tests.support.paths import TEST_TOOLS
from tests.support.protos import text_model_pb2

PAGE_TOKENS = 32


def measure_engine(folder: Path, threads: int, **other_flags: object) -> Speed:
    flags = {
        "model": folder,
        "threads": threads,
        "prefill": PREFILL_TOKENS,
        "decode": DECODE_TOKENS,
    } | other_flags
    words = [f"--{name}={value}" for name, value in flags.items()]
    return Speed(**run_for_json(TEST_TOOLS / "engine_bench", *words))


@dataclass
class Served:
    speed: Speed
    launch_seconds: float  # From the start of the process to the first token.
    peak_rank_bytes: int  # Of the largest rank.
    kv_tokens: int  # How many the cache held by then.


@contextmanager
def quiet_server(folder: Path, tp: int, threads: int, numerics: str) -> Iterator[Server]:
    flags = ["--device=cpu", f"--tp={tp}", f"--threads={threads}", f"--numerics={numerics}"]
    with redirect_stdout(io.StringIO()), serve(folder, *flags) as server:
        yield server


def measure_served(
    shape: Shape, folder: Path, tp: int, threads: int, numerics: str = "exact"
) -> Served:
    """Starts a server with `threads` for each rank, warms it up, and times it."""
    with (folder / "model.safetensors").open("rb") as weights:
        while weights.read(1 << 24):  # Warms the page cache.
            pass

    lengths = []

    def seconds(prompt_tokens: int, max_tokens: int) -> float:
        lengths.append(prompt_tokens + max_tokens - 1)
        request = text_model_pb2.GenerateRequest(
            prompt_ids=random.choices(range(shape.vocabulary), k=prompt_tokens),
            options={"max_tokens": max_tokens, "temperature": 0},
        )
        start = time.perf_counter()
        tokens = sum(len(message.tokens) for message in server.text_model.Generate(request))
        if tokens != max_tokens:
            raise SystemExit(f"asked for {max_tokens} tokens and got {tokens}")
        return time.perf_counter() - start

    launch = time.perf_counter()
    with quiet_server(folder, tp, threads, numerics) as server:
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
