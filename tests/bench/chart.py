"""Draws each contender's speed as a multiple of llama.cpp's, in SVG."""

import math
import statistics
from collections.abc import Iterator
from html import escape

from tests.bench.comparison import Comparison
from tests.bench.tables import BASELINE, OURS, ratios

# There is no background, and these are midway between white and black, to read on either.
INK, OUR_COLOUR, PEER_COLOURS = "#767f8b", "#2f81f7", ["#d9822b", "#2a9d8f", "#b56cc9"]
LABELS_WIDTH, PLOT_WIDTH, PANEL_WIDTH = 140, 260, 310
TOP, BAR, ROW_GAP, BOTTOM = 66, 11, 9, 24


def draw_chart(comparisons: list[Comparison]) -> str:
    """A panel for each comparison. All must have the same lines and contenders."""
    lines = comparisons[0].lines
    names = [name for name in comparisons[0].contenders if name != BASELINE]
    peers = [name for name in names if name != OURS]
    colours = {OURS: OUR_COLOUR} | dict(zip(peers, PEER_COLOURS, strict=False))
    row_height = BAR * len(colours) + ROW_GAP
    width = LABELS_WIDTH + PANEL_WIDTH * max(2, len(comparisons))
    height = TOP + row_height * len(lines) + BOTTOM

    bars = [_bars(comparison, list(colours)) for comparison in comparisons]
    lengths = [*(line.speedup for line in lines), *(x for each in bars for x in each.values())]
    most = math.ceil(max(lengths))
    parts = list(_legend(colours))
    for row, line in enumerate(lines):
        parts.append(_text(LABELS_WIDTH - 8, TOP + (row + 0.5) * row_height + 4, line.title, "end"))
    for panel, comparison in enumerate(comparisons):
        left, scale = LABELS_WIDTH + panel * PANEL_WIDTH, PLOT_WIDTH / most
        parts.append(_text(left, TOP - 8, comparison.shape.name, more='font-weight="bold"'))
        for times in sorted({1, *range(0, most + 1, math.ceil(most / 6))}):
            x, style = left + times * scale, f'stroke-opacity="{1 if times == 1 else 0.25}"'
            parts.append(_upright(x, TOP, height - BOTTOM, style))
            parts.append(_text(x, height - 8, f"{times}×", "middle"))
        for (row, name), times in bars[panel].items():
            y = TOP + row * row_height + ROW_GAP / 2 + list(colours).index(name) * BAR
            parts.append(_bar(left, y, times * scale, colours[name]))
            if name == OURS:
                target = lines[row].speedup
                parts.append(_target(left + target * scale, y))
                label = left + max(times, target) * scale + 5
                parts.append(_text(label, y + BAR - 2, f"{times:.2f}", more='font-weight="bold"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _bars(comparison: Comparison, names: list[str]) -> dict[tuple[int, str], float]:
    """By row and contender."""
    return {
        (row, name): statistics.median(values)
        for row, line in enumerate(comparison.lines)
        for name in names
        if (values := ratios(comparison, (name, line.key), (BASELINE, line.key)))
    }


def _legend(colours: dict[str, str]) -> Iterator[str]:
    title = f"Tokens a second, as a multiple of {BASELINE}'s"
    yield _text(LABELS_WIDTH, 14, title, more='font-size="14" font-weight="bold"')
    x = LABELS_WIDTH
    for name, colour in colours.items():
        yield _bar(x, 26, 14, colour)
        yield _text(x + 19, 35, name)
        x += 40 + 7 * len(name)
    yield _target(x, 26)
    yield _text(x + 7, 35, "Target")


def _text(x: float, y: float, words: str, anchor: str = "start", more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {more}>{escape(words)}</text>'


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return (
        f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.1f}" height="{BAR - 1}" fill="{colour}"/>'
    )


def _upright(x: float, top: float, bottom: float, style: str, colour: str = INK) -> str:
    return f'<path d="M{x:.1f} {top:.0f}V{bottom:.0f}" stroke="{colour}" {style}/>'


def _target(x: float, bar_top: float) -> str:
    return _upright(x, bar_top - 3, bar_top + BAR + 2, 'stroke-width="2.5"', "#e5484d")
