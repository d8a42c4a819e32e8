"""Measures this machine's limits, Lockstep and its peers, and prints the results as Markdown.

Contenders take turns within each round, and each ratio is formed within its round, so that a
machine whose speed drifts favours nobody. A cell is the median, then the least and the most.
"""

import argparse
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import psutil

from tests.bench import families, overheads, quality, sampling, scaling, speculation
from tests.bench.chart import draw_chart
from tests.bench.comparison import compare, install
from tests.bench.lines import LINE
from tests.bench.llama_cpp import LlamaCpp
from tests.bench.lockstep import Lockstep
from tests.bench.markdown import print_table
from tests.bench.measurements import CACHE, BenchError, processor, say
from tests.bench.openvino_genai_peer import OpenVinoGenAi
from tests.bench.page import around_section, replace_section
from tests.bench.peer import Peer
from tests.bench.tables import print_comparison
from tests.support.paths import ROOT
from tests.support.shapes import SHAPES, Shape

PAGE = ROOT / "docs" / "performance.md"
CHART = "performance.svg"
RESULTS = CACHE / "results"
PEERS: list[type[Peer]] = [LlamaCpp, OpenVinoGenAi]
SHAPE_NAMES = [shape.name for shape in SHAPES]
PEER_KEYS = [peer.key for peer in PEERS]

Options = argparse.Namespace
Part = Callable[[Options], None]


def chosen_shapes(options: Options) -> list[Shape]:
    return [shape for shape in SHAPES if shape.name in options.shapes]


def compare_with_peers(options: Options) -> None:
    kinds: list[type[Peer]] = [Lockstep, *(peer for peer in PEERS if peer.key in options.peers)]
    contenders, versions = install([kind(CACHE, options.threads) for kind in kinds])
    lines = [line for key, line in LINE.items() if key in options.lines]
    print_table(["Contender", "Version"], [list(row) for row in versions.items()])
    has_chart = any(isinstance(peer, LlamaCpp) for peer in contenders)
    if has_chart:
        print(f"![Each contender's speed as a multiple of llama.cpp's]({CHART})\n")
    comparisons = []
    for shape in chosen_shapes(options):
        comparisons.append(compare(shape, lines, contenders, options.rounds))
        print_comparison(comparisons[-1])
    if has_chart:
        for folder in [RESULTS, PAGE.parent] if options.write_docs else [RESULTS]:
            (folder / CHART).write_text(draw_chart(comparisons))


def of_shapes(measure: Callable[[list[Shape], Path, int, int], None]) -> Part:
    return lambda options: measure(chosen_shapes(options), CACHE, options.threads, options.rounds)


def of_its_own_models(measure: Callable[[Path, int, int], None]) -> Part:
    return lambda options: measure(CACHE, options.threads, options.rounds)


# Each prints the section of the page that has its name.
PARTS: dict[str, Part] = {
    "dense": compare_with_peers,
    "router": of_shapes(overheads.measure_router),
    "exact": of_shapes(overheads.measure_exact),
    "ranks": of_shapes(overheads.measure_ranks),
    "quality": lambda options: quality.measure_quality(CACHE, options.threads),
    "speculation": lambda options: speculation.measure_speculation(options.threads, options.rounds),
    "scaling": of_its_own_models(scaling.measure_scaling),
    "sampling": of_its_own_models(sampling.measure_sampling),
    "moe": of_its_own_models(families.measure_mixture),
    "recurrent": lambda options: families.compare_depths(options.threads, options.rounds),
    "vision": lambda options: families.measure_tower(options.threads),
}


def command_for(part: str, options: Options) -> str:
    """The command that repeats one part of this run."""
    words = ["--parts", part, "--rounds", str(options.rounds), "--threads", str(options.threads)]
    filters = {"shapes": SHAPE_NAMES}
    if part == "dense":
        filters |= {"lines": list(LINE), "peers": PEER_KEYS}
    for flag, everything in filters.items():
        chosen = getattr(options, flag)
        if set(chosen) != set(everything):
            words += [f"--{flag}", *chosen]
    return f'make bench ARGS="{shlex.join(words)}"'


class Echo:
    """Stands in for standard output, and adds to a file all that passes through."""

    def __init__(self, file: Path) -> None:
        self._console, self._file = sys.stdout, file
        file.write_text("")

    def write(self, text: str) -> int:
        with self._file.open("a") as copy:
            copy.write(text)
        return self._console.write(text)

    def flush(self) -> None:
        self._console.flush()


def run_part(name: str, options: Options) -> None:
    RESULTS.mkdir(parents=True, exist_ok=True)
    output = RESULTS / f"{name}.md"
    with redirect_stdout(Echo(output)):
        print(f"`{command_for(name, options)}`, on {processor()}.\n")
        PARTS[name](options)
    if options.write_docs:
        replace_section(PAGE, name, output.read_text())


def parse_options() -> Options:
    cores = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False) or 1)
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    flag, some_of = parser.add_argument, partial(parser.add_argument, nargs="+")
    flag("--threads", type=int, default=cores, help="in all, for each contender")
    flag("--rounds", type=int, default=5)
    some_of("--parts", choices=list(PARTS))
    some_of("--shapes", choices=SHAPE_NAMES, default=SHAPE_NAMES)
    some_of("--lines", choices=list(LINE), default=list(LINE), help="of `dense`")
    flag("--peers", nargs="*", choices=PEER_KEYS, default=PEER_KEYS, help="of `dense`")
    flag("--price-of-exact", action="store_true", help="the same as --parts exact")
    flag("--write-docs", action="store_true", help=f"replace each part's section of {PAGE.name}")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    if options.price_of_exact:
        options.parts = ["exact"]
    if options.parts is None:
        options.parts = [name for name in PARTS if name != "exact" or options.threads > 1]
    if "exact" in options.parts and options.threads < 2:
        parser.error("comparing `exact` with `fast` needs a thread for each of two ranks")
    return options


def main() -> None:
    options = parse_options()
    failed = []
    for name in options.parts:
        try:
            if options.write_docs:
                around_section(PAGE, name)  # Fails before the minutes are spent.
            run_part(name, options)
        except BenchError as error:
            say(f"{name}: {error}")
            failed.append(name)
    if failed:
        raise SystemExit(f"bench: these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
