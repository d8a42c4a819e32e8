"""Turns a comparison into ratios, and prints them beside their targets."""

from collections.abc import Callable

from tests.bench.comparison import Comparison, Entry, Round
from tests.bench.lines import STALL_TARGET, Line, Work
from tests.bench.llama_cpp import LlamaCpp
from tests.bench.lockstep import Lockstep
from tests.bench.markdown import cell, judged, print_table

OURS, BASELINE = Lockstep.name, LlamaCpp.name
STALL_TITLE = "Longest stall"


def speeds(result: Round) -> dict[Entry, float]:
    return result.speeds


def stalls(result: Round) -> dict[Entry, float]:
    return result.stalls


Figures = Callable[[Round], dict[Entry, float]]


def ratios(comparison: Comparison, over: Entry, under: Entry, of: Figures = speeds) -> list[float]:
    """One for each round that has both."""
    rounds = map(of, comparison.rounds)
    return [each[over] / each[under] for each in rounds if over in each and each.get(under)]


def print_comparison(comparison: Comparison) -> None:
    limits = [result.limits for result in comparison.rounds]
    print(f"### {comparison.shape.name}\n")
    print(f"Read bandwidth {cell((each.bytes_per_second / 1e9 for each in limits), '.1f')} GB/s.")
    print(f"FMA peak {cell((each.flops / 1e9 for each in limits), '.0f')} GFLOP/s.\n")
    _print_figures(comparison)
    _print_targets(comparison)
    _print_settings(comparison)


def _print_figures(comparison: Comparison) -> None:
    def figure(entry: Entry, of: Figures, spec: str) -> str:
        values = [each[entry] for each in map(of, comparison.rounds) if entry in each]
        return cell(values, spec) if values else "failed" if entry in comparison.failures else ""

    names = comparison.contenders
    rows = []
    for line in comparison.lines:
        entries = [(name, line.key) for name in names]
        rows.append([line.title, *(figure(entry, speeds, ".1f") for entry in entries)])
        if line.work is Work.STREAMS:
            rows.append([f"{STALL_TITLE}, s", *(figure(entry, stalls, ".2f") for entry in entries)])
    print_table(["Tokens a second", *names], rows)


def _print_targets(comparison: Comparison) -> None:
    peers = [name for name in comparison.contenders if name != OURS]
    rows = []
    for line in comparison.lines:
        ours = (OURS, line.key)
        row = [line.title, *_of_the_limit(comparison, line)]
        stall_row = [f"{STALL_TITLE}, times shorter", "", ""]
        for name in peers:
            theirs = (name, line.key)
            speedup, calm = (line.speedup, STALL_TARGET) if name == BASELINE else (1, 1)
            row += judged(ratios(comparison, ours, theirs), ".2f", speedup)
            stall_row += judged(ratios(comparison, theirs, ours, stalls), ".2f", calm)
        rows += [row, stall_row] if line.work is Work.STREAMS else [row]
    measures = ["Of the limit", *(f"Against {name}" for name in peers)]
    print_table([OURS, *(title for each in measures for title in (each, "Target"))], rows)


def _of_the_limit(comparison: Comparison, line: Line) -> list[str]:
    ours = (OURS, line.key)
    if line.share is None:
        return judged(ratios(comparison, ours, (OURS, "prefill-bf16")), ".2f", 1, " of our bf16")
    shares = [
        result.speeds[ours] / result.limits.tokens_per_second(comparison.shape, line)
        for result in comparison.rounds
        if ours in result.speeds
    ]
    return judged(shares, ".0%", line.share)


def _print_settings(comparison: Comparison) -> None:
    notes = comparison.settings | {
        entry: f"Failed: {reason}" for entry, reason in comparison.failures.items()
    }
    titles = {line.key: line.title for line in comparison.lines}
    lines_by_note: dict[tuple[str, str], list[str]] = {}
    for (name, key), note in notes.items():
        lines_by_note.setdefault((name, note), []).append(titles[key])
    rows = [
        [name, "All" if len(lines) == len(titles) else "; ".join(lines), note.replace("|", "\\|")]
        for (name, note), lines in lines_by_note.items()
    ]
    print("<details><summary>Settings</summary>\n")
    print_table(["Contender", "Lines", "Settings"], rows)
    print("</details>\n")
