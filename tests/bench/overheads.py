"""What the router, the same bits and a second rank cost."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.bench.lines import LINE
from tests.bench.load import put_load
from tests.bench.lockstep import Lockstep, cpu_server, measure_served
from tests.bench.markdown import cell, judged, print_table
from tests.bench.measurements import DECODE_TOKENS, PREFILL_TOKENS, say
from tests.support.shapes import Shape

KEPT_SHARE = 0.97
# A difference of 3% is less than the noise of one pair.
PAIRS_IN_A_ROUND = 2

Timer = Callable[[], float]


def measure_router(shapes: list[Shape], cache: Path, threads: int, round_count: int) -> None:
    rows = []
    for shape in shapes:
        say(f"{shape.name}: with and without the router")
        lockstep = Lockstep(cache, threads)
        with lockstep.kept:
            url = lockstep.server(shape)
            engine = partial(lockstep.measure, shape, LINE["decode-bf16"])
            rows.append([shape.name, *_in_turns(partial(_decode, url), engine, round_count)])
    print_table(["Decode, tokens a second", "Over HTTP", "Engine", "Ratio", "Target"], rows)


def measure_exact(shapes: list[Shape], cache: Path, threads: int, round_count: int) -> None:
    rows = []
    for shape in shapes:
        say(f"{shape.name}: exact and fast")
        serve = partial(cpu_server, shape.checkpoint(cache), threads // 2, "--tp=2")
        with serve("--numerics=exact") as exact, serve("--numerics=fast") as fast:
            for work, timer in (("prefill", _prefill), ("decode", _decode)):
                timers = partial(timer, exact.http_url), partial(timer, fast.http_url)
                rows.append([f"{shape.name}, {work}", *_in_turns(*timers, round_count)])
    print_table(["Tokens a second, TP 2", "`exact`", "`fast`", "Ratio", "Target"], rows)


def measure_ranks(shapes: list[Shape], cache: Path, threads: int, round_count: int) -> None:
    rows = []
    every = [("bf16", 1), ("bf16", 2), ("int8", 1), ("int4", 1)]
    kinds = [(weights, tp) for weights, tp in every if threads % tp == 0]
    for shape in shapes:
        say(f"{shape.name}: launching")
        folder = shape.checkpoint(cache)
        rounds = [
            [measure_served(shape, folder, tp, threads // tp, weights) for weights, tp in kinds]
            for _ in range(round_count)
        ]
        for (weights, tp), runs in zip(kinds, zip(*rounds, strict=True), strict=True):
            kv_bytes = runs[0].kv_tokens * shape.kv_bytes_per_token
            allowed = (1.15 * shape.decode_bytes(0, weights) + kv_bytes) / tp + 100e6
            peak = max(run.peak_rank_bytes for run in runs)
            cells = [
                cell((run.speed.prefill for run in runs), ".1f"),
                cell((run.speed.decode for run in runs), ".1f"),
                cell((run.launch_seconds for run in runs), ".2f"),
            ]
            title = f"{shape.name}, {weights}, TP {tp}"
            rows.append([title, *cells, f"{peak / 1e6:.0f}", f"{peak / allowed:.2f}"])
    footprint = ["Launch to first token, s", "A rank's peak, MB", "Of its allowance"]
    print_table(["Served", "Prefill, tokens a second", "Decode", *footprint], rows)


def _decode(url: str) -> float:
    return put_load(url, 1, 1, DECODE_TOKENS).tokens_per_second


def _prefill(url: str) -> float:
    return PREFILL_TOKENS * put_load(url, 1, PREFILL_TOKENS, 1).tokens_per_second


def _in_turns(timer: Timer, base: Timer, round_count: int) -> list[str]:
    """Cells for both speeds, their ratio and its target. Each goes first in half of the pairs."""
    timer()
    base()
    pairs = [
        (timer(), base()) if index % 2 else (base(), timer())[::-1]
        for index in range(round_count * PAIRS_IN_A_ROUND)
    ]
    speeds = [cell(column, ".1f") for column in zip(*pairs, strict=True)]
    return [*speeds, *judged([own / other for own, other in pairs], ".2f", KEPT_SHARE)]
