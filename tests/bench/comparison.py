"""Runs Lockstep and its peers, in turns, on each line of the targets."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import groupby

from tests.bench.limits import Limits, measure_limits
from tests.bench.lines import Line, Work
from tests.bench.load import put_load, warm_up
from tests.bench.measurements import BenchError, say
from tests.bench.peer import Peer
from tests.support.shapes import Shape

# A contender's name, and a line's key.
Entry = tuple[str, str]


@dataclass
class Round:
    limits: Limits
    speeds: dict[Entry, float] = field(default_factory=dict)  # Tokens a second.
    stalls: dict[Entry, float] = field(default_factory=dict)  # Seconds.


@dataclass
class Comparison:
    """Of one shape. An entry that failed is missing from its later rounds."""

    shape: Shape
    lines: list[Line]
    contenders: list[str]
    settings: dict[Entry, str] = field(default_factory=dict)
    failures: dict[Entry, str] = field(default_factory=dict)
    rounds: list[Round] = field(default_factory=list)


def install(peers: list[Peer]) -> tuple[list[Peer], dict[str, str]]:
    """Those that run here, and by name each one's version or what is wrong with it."""
    installed, versions = [], {}
    for peer in peers:
        try:
            versions[peer.name] = peer.install()
            installed.append(peer)
        except BenchError as error:
            say(f"{peer.name} is skipped: {error}")
            versions[peer.name] = f"could not be installed or run: {error.summary()}"
    return installed, versions


def compare(shape: Shape, lines: list[Line], peers: list[Peer], round_count: int) -> Comparison:
    comparison = Comparison(shape, lines, [peer.name for peer in peers])
    with ExitStack() as loaded:
        for peer in peers:
            loaded.enter_context(peer.kept)
            for line in lines:
                with _noting_failure(comparison, peer, line):
                    comparison.settings[peer.name, line.key] = peer.prepare(shape, line)
        for index in range(round_count):
            say(f"{shape.name}: round {index + 1} of {round_count}")
            comparison.rounds.append(_run_round(comparison, peers[:: -1 if index % 2 else 1]))
    return comparison


def _run_round(comparison: Comparison, peers: list[Peer]) -> Round:
    """A low limit would flatter everyone, so it is the best of several spread over the round."""
    result = Round(Limits(0, 0))
    for _, lines in groupby(comparison.lines, key=lambda line: line.work):
        result.limits = result.limits.or_better(measure_limits(peers[0].threads))
        for line in lines:
            for peer in peers:
                if (peer.name, line.key) not in comparison.failures:
                    with _noting_failure(comparison, peer, line):
                        _measure(peer, comparison.shape, line, result)
    return result


def _measure(peer: Peer, shape: Shape, line: Line, result: Round) -> None:
    entry = (peer.name, line.key)
    if line.work is Work.STREAMS:
        url = peer.server(shape)
        warm_up(url)
        load = put_load(url)
        result.speeds[entry], result.stalls[entry] = load.tokens_per_second, load.longest_stall
    else:
        result.speeds[entry] = peer.measure(shape, line)
    say(f"{shape.name}, {line.key}, {peer.name}: {result.speeds[entry]:.1f} tokens a second")


@contextmanager
def _noting_failure(comparison: Comparison, peer: Peer, line: Line) -> Iterator[None]:
    try:
        yield
    except BenchError as error:
        say(f"{peer.name} is skipped on {line.key}: {error}")
        comparison.failures[peer.name, line.key] = error.summary()
