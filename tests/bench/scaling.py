"""What a cached prefix saves, and how time and memory grow at ten times the usual load."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from tests.bench.lockstep import cpu_server
from tests.bench.markdown import cell, judged, print_table, verdict
from tests.bench.measurements import BenchError, run_for_json, say
from tests.support.cluster import Server
from tests.support.lifecycle import peak_bytes
from tests.support.paths import LOCKSTEP
from tests.support.shapes import SHAPES, Shape

PREFIX_TOKENS, QUESTION_TOKENS = 2000, 32
FACTOR = 10
# So little arithmetic that whatever else a request costs shows.
SMALL = Shape("4-layer", "llama", 4096, 256, 768, 4, 4, 2, 64, 8192)


@dataclass(frozen=True)
class Burst:
    """Requests that are all sent at once."""

    requests: int
    prompt_tokens: int
    output_tokens: int

    def operations(self, shape: Shape) -> float:
        return self.requests * shape.request_operations(self.prompt_tokens, self.output_tokens)


@dataclass(frozen=True)
class Dimension:
    name: str
    shape: Shape
    usual: Burst
    field: str  # The one of Burst that grows.
    flags: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return int(getattr(self.usual, self.field))

    @property
    def large(self) -> Burst:
        return replace(self.usual, **{self.field: FACTOR * self.size})


DIMENSIONS = [
    Dimension("Prompt tokens", SHAPES[-1], Burst(1, 512, 1), "prompt_tokens"),
    # With a pool of just what the running requests need, the memory is that of the queue.
    Dimension(
        "Queued requests",
        SMALL,
        Burst(400, 28, 4),
        "requests",
        ("--max-running=32", "--context=32", "--kv-cache-tokens=1024"),
    ),
    Dimension("Streams", SMALL, Burst(32, 128, 64), "requests", (f"--max-running={32 * FACTOR}",)),
]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # What it added to the peak memory of the router and the worker.


def send(server: Server, burst: Burst, *flags: str) -> Any:
    """The report of `lockstep bench`. Each call has fresh prompts."""
    report = run_for_json(
        *(LOCKSTEP, "bench", "--grpc", server.address, "--json", "--prompt-ids"),
        *("--requests", burst.requests, "--concurrency", burst.requests),
        *("--prompt-tokens", burst.prompt_tokens, "--output-tokens", burst.output_tokens, *flags),
    )
    if report["output_tokens"] != burst.requests * burst.output_tokens:
        raise BenchError(f"{burst} gave {report['output_tokens']} tokens")
    return report


@contextmanager
def warm_server(shape: Shape, cache: Path, threads: int, *flags: str) -> Iterator[Server]:
    folder = cache / f"{shape.name}-config"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(shape.config()))
    with cpu_server(folder, threads, "--random-weights", *flags) as server:
        send(server, Burst(4, 28, 4))
        yield server


def first_token_seconds(server: Server) -> tuple[float, float]:
    """Of the request that computes a prefix, and of the median among those that find it."""
    burst = Burst(6, PREFIX_TOKENS + QUESTION_TOKENS, 1)
    report = send(server, burst, "--concurrency=1", f"--shared-prefix-tokens={PREFIX_TOKENS}")
    times = report["time_to_first_token_seconds"]
    return times["max"], times["p50"]


def measure_prefix_cache(cache: Path, threads: int, rounds: int) -> None:
    rows = []
    for shape in SHAPES:
        say(f"{shape.name}: a cached prefix")
        with warm_server(shape, cache, threads) as server:
            times = [first_token_seconds(server) for _ in range(rounds)]
        gains = [cold / cached for cold, cached in times]
        rows.append(
            [
                shape.name,
                cell((1000 * cold for cold, _ in times), ",.0f"),
                cell((1000 * cached for _, cached in times), ",.0f"),
                *judged(gains, ".1f", FACTOR),
            ]
        )
    print(
        f"The first token, for a prefix of {PREFIX_TOKENS:,} tokens and {QUESTION_TOKENS} more:\n"
    )
    print_table(["Shape", "Not cached, ms", "Cached, ms", "Times sooner", "Target"], rows)


def measure_cost(dimension: Dimension, burst: Burst, cache: Path, threads: int) -> Cost:
    """On a server of its own, since a peak is never lowered."""
    with warm_server(dimension.shape, cache, threads, *dimension.flags) as server:
        pids = [server.process.popen.pid, *(worker.pid for worker in server.process.workers())]
        before = sum(map(peak_bytes, pids))
        seconds = send(server, burst)["duration_seconds"]
        return Cost(seconds, (sum(map(peak_bytes, pids)) - before) / 1e6)


def measure_growth(cache: Path, threads: int, rounds: int) -> None:
    rows = []
    for dimension in DIMENSIONS:
        say(f"{dimension.name.lower()} at {FACTOR} times the usual")
        bursts = usual, large = dimension.usual, dimension.large
        costs = [
            [measure_cost(dimension, burst, cache, threads) for burst in bursts]
            for _ in range(rounds)
        ]
        work = large.operations(dimension.shape) / usual.operations(dimension.shape)
        time = [after.seconds / before.seconds for before, after in costs]
        memory = [after.megabytes / before.megabytes for before, after in costs]
        rows.append(
            [
                f"{dimension.name}, {dimension.size:,} to {FACTOR * dimension.size:,}",
                dimension.shape.name,
                f"{median(after.seconds for _, after in costs):.1f} s, "
                f"{median(after.megabytes for _, after in costs):.0f} MB",
                f"{work:.1f}",
                cell(time, ".1f"),
                cell(memory, ".1f"),
                verdict(median(time) <= work and median(memory) <= FACTOR),
            ]
        )
    print(
        f"How many times more it takes to serve {FACTOR} times the tokens. Time should grow no "
        "faster than the operations, which include attention's, and memory no faster than the "
        "tokens. Memory is what the load adds to the peaks of the router and the worker.\n"
    )
    print_table(
        ["Load", "Shape", "The larger takes", "Operations", "Time", "Memory", "Target"], rows
    )


def measure_scaling(cache: Path, threads: int, rounds: int) -> None:
    measure_prefix_cache(cache, threads, rounds)
    measure_growth(cache, threads, rounds)
