"""The benchmark's arithmetic and what it writes, on made-up speeds. Nothing here is timed."""

from xml.etree import ElementTree

import pytest

from tests.bench import comparison, run
from tests.bench.chart import OUR_COLOUR, draw_chart
from tests.bench.comparison import Comparison, Round
from tests.bench.limits import Limits
from tests.bench.lines import LINE
from tests.bench.measurements import BenchError
from tests.bench.page import around_section, replace_section
from tests.bench.peer import Peer
from tests.bench.tables import print_comparison
from tests.bench.trials import best_settings
from tests.support.shapes import QWEN3_06B, SHAPES

LIMITS = Limits(bytes_per_second=50e9, flops=400e9)


def made_up(key, **speeds):
    """A comparison on one line, from each contender's speed in each round."""
    names = [{"ours": "Lockstep", "llama": "llama.cpp"}.get(name, name) for name in speeds]
    rounds = [
        Round(LIMITS, {(name, key): speed for name, speed in zip(names, each, strict=True)})
        for each in zip(*speeds.values(), strict=True)
    ]
    return Comparison(QWEN3_06B, [LINE[key]], names, rounds=rounds)


def printed_rows(capsys, result, title):
    print_comparison(result)
    rows = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines()]
    return [row[1:] for row in rows if row[0].startswith(title)]


# Qwen3-0.6B has 440.4 M weights in its layers and 155.6 M in its head, and 114,688 bytes of KV.
@pytest.mark.parametrize(
    ("key", "bytes_or_operations"),
    [
        ("decode-bf16", 596.0e6 * 2 + 32 * 114_688),
        ("decode-int8", 596.0e6 * 8.5 / 8 + 32 * 114_688),
        ("decode-int4", (440.4e6 * 4.5 + 155.6e6 * 8.5) / 8 + 32 * 114_688),
        ("decode-deep", 596.0e6 * 2 + 2080 * 114_688),
        ("prefill-bf16", 0.94e9),
        ("streams", 191 / 64 * (2 * 440.4e6 + 4 * 28 * 2048 * 191 / 2) + 2 * 155.6e6),
    ],
)
def test_a_limit_counts_what_a_token_needs(key, bytes_or_operations):
    limit = Limits(1, 1).tokens_per_second(QWEN3_06B, LINE[key])
    assert 1 / limit == pytest.approx(bytes_or_operations, rel=1e-3)


def test_ratios_are_formed_within_a_round_and_judged_by_their_median(capsys):
    # The ratio of the medians would be 2, and pass.
    result = made_up("decode-bf16", ours=[14, 40, 42], llama=[10, 20, 30], other=[7, 20, 21])
    figures, targets = printed_rows(capsys, result, "Decode, bf16")
    assert figures == ["40.0 (14.0 to 42.0)", "20.0 (10.0 to 30.0)", "20.0 (7.0 to 21.0)"]
    assert targets == [
        *("96% (33% to 100%)", "85%: met"),
        *("1.40 (1.40 to 2.00)", "1.50: **missed**"),
        *("2.00 (2.00 to 2.00)", "1.00: met"),
    ]


def test_quantized_prefill_is_held_to_our_bf16(capsys):
    result = made_up("prefill-int8", ours=[90])
    result.rounds[0].speeds["Lockstep", "prefill-bf16"] = 100
    _, targets = printed_rows(capsys, result, "Prefill 512, int8")
    assert targets == ["0.90 (0.90 to 0.90) of our bf16", "1.00: **missed**"]


def test_a_shorter_stall_is_the_better(capsys):
    result = made_up("streams", ours=[90], llama=[30])
    result.rounds[0].stalls = {("Lockstep", "streams"): 0.5, ("llama.cpp", "streams"): 3}
    _, targets = printed_rows(capsys, result, "Longest stall")
    assert targets[2:] == ["6.00 (6.00 to 6.00)", "5.00: met"]


def test_the_charts_bars_are_as_long_as_the_ratios():
    results = [made_up("decode-bf16", ours=[speed], llama=[10]) for speed in (12, 36)]
    chart = ElementTree.fromstring(draw_chart(results))
    _legend, short, long = (bar for bar in chart if bar.get("fill") == OUR_COLOUR)
    assert float(long.get("width")) == pytest.approx(3 * float(short.get("width")))
    assert float(long.get("x")) + float(long.get("width")) < float(chart.get("width"))
    assert {"1.20", "3.60", "Decode, bf16"} <= {each.text for each in chart}


class Scripted(Peer):
    def __init__(self, name, turns, fails=""):
        super().__init__(None, 1)
        self.name, self.turns, self.fails = name, turns, fails

    def install(self):
        if self.fails == "install":
            raise BenchError("pip failed:\n/home/someone/bin/pip: no such package")
        return "1.0"

    def prepare(self, shape, line):
        return "plain"

    def measure(self, shape, line):
        self.turns.append(self.name)
        if self.fails == "measure":
            raise BenchError("out of memory")
        return 10.0

    def server(self, shape):
        raise BenchError("no server")


def test_contenders_alternate_and_one_that_fails_is_reported(monkeypatch, capsys):
    monkeypatch.setattr(comparison, "measure_limits", lambda threads: LIMITS)
    turns = []
    faults = {"Lockstep": "", "llama.cpp": "", "frail": "measure", "absent": "install"}
    peers, versions = comparison.install([Scripted(n, turns, f) for n, f in faults.items()])
    assert versions["absent"] == "could not be installed or run: pip: no such package"
    result = comparison.compare(SHAPES[0], [LINE["decode-bf16"]], peers, 2)
    assert turns == ["Lockstep", "llama.cpp", "frail", "llama.cpp", "Lockstep"]
    assert printed_rows(capsys, result, "Decode, bf16")[0][2] == "failed"
    assert printed_rows(capsys, result, "frail") == [["All", "Failed: out of memory"]]


def test_the_best_settings_are_found_and_remembered_by_thread_count(tmp_path):
    tried = []

    def speed(settings):
        tried.append(settings)
        return {"a": 1, "b": 3, "c": 2}[settings["format"]] - (settings["flash"] == "off")

    choices = {"format": ["a", "b", "c"], "flash": ["on", "off"]}
    for threads, trials in ((2, 4), (2, 4), (4, 8)):
        best = best_settings(tmp_path, "a peer", threads, choices, speed)
        assert (best, len(tried)) == ({"format": "b", "flash": "on"}, trials)


def marked(name, content):
    return f"<!-- bench: {name} -->\n{content}<!-- end of bench: {name} -->\n"


def test_a_part_replaces_only_its_own_section_and_a_failed_one_nothing(tmp_path, monkeypatch):
    def fail(options):
        print("half")
        raise BenchError("broken")

    page = tmp_path / "page.md"
    page.write_text("top\n" + marked("moe", "old\n") + "between\n" + marked("router", "old\n"))
    monkeypatch.setattr(run, "PAGE", page)
    monkeypatch.setattr(run, "RESULTS", tmp_path)
    monkeypatch.setattr(run, "processor", lambda: "a chip")
    monkeypatch.setattr(run, "PARTS", {"moe": fail, "router": lambda options: print(r"new \1")})
    flags = "--rounds 3 --threads 2 --shapes Qwen3-0.6B"
    monkeypatch.setattr("sys.argv", ["bench", "--write-docs", *flags.split()])
    with pytest.raises(SystemExit, match=r"failed: moe$"):
        run.main()
    new = f'\n`make bench ARGS="--parts router {flags}"`, on a chip.\n\nnew \\1\n\n'
    assert page.read_text() == "top\n" + marked("moe", "old\n") + "between\n" + marked(
        "router", new
    )
    assert (tmp_path / "moe.md").read_text().endswith("half\n")


@pytest.mark.parametrize("text", ["", "<!-- bench: a -->\n", 2 * marked("a", "")])
def test_a_page_without_one_pair_of_marks_is_left_alone(tmp_path, text):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(BenchError, match="needs one line <!-- bench: a -->"):
        replace_section(page, "a", "new")
    assert page.read_text() == text


@pytest.mark.parametrize("part", run.PARTS)
def test_the_page_has_a_section_for_each_part(part):
    before, _ = around_section(run.PAGE, part)
    assert before.endswith(f"<!-- bench: {part} -->\n")
