"""Measures this machine's limits, then Lockstep and llama.cpp, and prints ratios as Markdown.

Contenders take turns within each round, and each ratio is formed within its round, so that a
machine whose speed drifts favours nobody. A cell is the median, then the least and the most.
"""

import argparse
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.bench.families import compare_depths, measure_mixture, measure_tower
from tests.bench.limits import measure_limits
from tests.bench.llama_cpp import PACKAGE, VERSION, LlamaCpp
from tests.bench.lockstep import Served, measure_engine, measure_served
from tests.bench.measurements import Speed, cell, print_table, say
from tests.bench.shapes import SHAPES, Shape

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep" / "bench"
PARTS = ["dense", "moe", "recurrent", "vision"]


@dataclass
class Round:
    bandwidth: float  # Bytes a second.
    flops: float
    limit: Speed
    engine: Speed
    peer: Speed
    served: dict[int, Served]  # By the number of ranks.


def measure_round(shape: Shape, threads: int, measure_peer: Callable[[], Speed]) -> Round:
    folder = shape.checkpoint(CACHE)
    limits = measure_limits(threads)
    engine = measure_engine(folder, threads)
    sizes = [tp for tp in (1, 2) if threads % tp == 0]
    served = {tp: measure_served(shape, folder, tp, threads // tp) for tp in sizes}
    limit = limits.speed(shape)
    return Round(limits.bytes_per_second, limits.flops, limit, engine, measure_peer(), served)


def print_speeds(rounds: list[Round]) -> None:
    speeds = {
        "llama.cpp": [r.peer for r in rounds],
        "Lockstep, engine": [r.engine for r in rounds],
    } | {
        f"Lockstep, served, TP {tp}": [r.served[tp].speed for r in rounds]
        for tp in rounds[0].served
    }
    for work in ("prefill", "decode"):

        def rates(of: Iterable[Speed], work: str = work) -> list[float]:
            return [getattr(speed, work) for speed in of]

        bases = {
            "Of the limit": (rates(r.limit for r in rounds), ".0%"),
            "Against llama.cpp": (rates(r.peer for r in rounds), ".2f"),
            "Against served TP 1": (rates(r.served[1].speed for r in rounds), ".2f"),
        }
        rows = []
        for name, own in speeds.items():
            ratios = [
                cell((a / b for a, b in zip(rates(own), base, strict=True)), spec)
                for base, spec in bases.values()
            ]
            rows.append([name, cell(rates(own), ".1f"), *ratios])
        print_table([work.capitalize(), "Tokens a second", *bases], rows)


def print_footprints(shape: Shape, rounds: list[Round]) -> None:
    rows = []
    for tp in rounds[0].served:
        runs = [r.served[tp] for r in rounds]
        kv_bytes = runs[0].kv_tokens * shape.kv_bytes_per_token
        allowed = (1.15 * shape.weight_bytes + kv_bytes) / tp + 100e6
        peak = max(run.peak_rank_bytes for run in runs)
        launch = cell((run.launch_seconds for run in runs), ".2f")
        rows.append([f"TP {tp}", launch, f"{peak / 1e6:.0f}", f"{peak / allowed:.2f}"])
    header = ["Served", "Launch to first token, s", "A rank's peak, MB", "Of its allowance"]
    print_table(header, rows)


def benchmark(shape: Shape, peer: LlamaCpp, threads: int, round_count: int) -> None:
    say(f"{shape.name}: finding llama.cpp's best settings")
    for_prefill, for_decode = peer.best_settings(shape)
    rounds = []
    for index in range(round_count):
        say(f"{shape.name}: round {index + 1} of {round_count}")
        rounds.append(
            measure_round(shape, threads, lambda: peer.measure(shape, for_prefill, for_decode))
        )
    print(f"### {shape.name}\n")
    print(f"Read bandwidth {cell((r.bandwidth / 1e9 for r in rounds), '.1f')} GB/s.")
    print(f"FMA peak {cell((r.flops / 1e9 for r in rounds), '.0f')} GFLOP/s.")
    print(f"llama.cpp prefills with {for_prefill}, and decodes with {for_decode}.\n")
    print_speeds(rounds)
    print_footprints(shape, rounds)


def compare_numerics(shapes: list[Shape], threads: int, round_count: int) -> None:
    rows = []
    for shape in shapes:
        say(f"{shape.name}: exact and fast, {round_count} rounds")
        folder = shape.checkpoint(CACHE)
        pairs = [
            [measure_served(shape, folder, 2, threads // 2, how).speed for how in ("exact", "fast")]
            for _ in range(round_count)
        ]
        prefill = cell((exact.prefill / fast.prefill for exact, fast in pairs), ".2f")
        decode = cell((exact.decode / fast.decode for exact, fast in pairs), ".2f")
        rows.append([shape.name, prefill, decode])
    print_table(["Speed of `exact` against `fast`, TP 2", "Prefill", "Decode"], rows)


def compare_with_peer(shapes: list[Shape], threads: int, round_count: int) -> None:
    peer = LlamaCpp(CACHE, threads)
    instructions = peer.vector_instructions()
    if not instructions:
        raise SystemExit(f"llama.cpp has no vector instructions; remove {CACHE} and try again")
    print(f"llama.cpp from {PACKAGE} {VERSION}, with {', '.join(instructions)}.\n")
    for shape in shapes:
        benchmark(shape, peer, threads, round_count)


def main() -> None:
    cores = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False) or 1)
    names = [shape.name for shape in SHAPES]
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--threads", type=int, default=cores, help="in all, for each contender")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--shapes", nargs="+", choices=names, default=names, help="of `dense`")
    parser.add_argument(
        "--price-of-exact", action="store_true", help="compare the two kinds of --numerics instead"
    )
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    shapes = [shape for shape in SHAPES if shape.name in options.shapes]
    if options.price_of_exact:
        if options.threads < 2:
            parser.error("--price-of-exact needs a thread for each of two ranks")
        compare_numerics(shapes, options.threads, options.rounds)
        return

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{processor[1] if processor else os.uname().machine}, {options.threads} threads.\n")
    if "dense" in options.parts:
        compare_with_peer(shapes, options.threads, options.rounds)
    if "moe" in options.parts:
        measure_mixture(CACHE, options.threads, options.rounds)
    if "recurrent" in options.parts:
        compare_depths(options.threads, options.rounds)
    if "vision" in options.parts:
        measure_tower(options.threads)


if __name__ == "__main__":
    main()
