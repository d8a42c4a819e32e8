"""The cells and the tables that every part of the benchmark prints."""

import statistics
from collections.abc import Iterable


def cell(values: Iterable[float], spec: str) -> str:
    ordered = sorted(values)
    return f"{statistics.median(ordered):{spec}} ({ordered[0]:{spec}} to {ordered[-1]:{spec}})"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def judged(values: list[float], spec: str, target: float, unit: str = "") -> list[str]:
    """Two cells: the values, and whether their median reaches the target."""
    if not values:
        return ["", ""]
    is_met = statistics.median(values) >= target
    return [cell(values, spec) + unit, f"{target:{spec}}: {verdict(is_met)}"]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)
