"""Streams under many faults, and how long a kill pauses one: python -m tests.bench.chaos"""

import argparse
import logging
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from tests.support.chaos import RANKS, chaos_model, run_chaos, series_values
from tests.support.cluster import Server, serve, wait_until
from tests.support.grpc_calls import start

PROMPT_IDS = list(range(200))
KILL_AT = 100  # Tokens.


def open_stream(server: Server, ids: list[int], tokens: int) -> Any:
    options = {"max_tokens": tokens, "disable_prompt_reuse": True}
    return start(server, prompt_ids=ids, options=options)


def busy_replica(server: Server, ranks: list[psutil.Process]) -> list[psutil.Process]:
    """The ranks of the replica that runs a request."""
    running = series_values(server, "lockstep_worker_requests_running", replica="0")
    replica = 0 if running == [1] else 1
    return [rank for rank in ranks if f"--replica={replica}" in rank.cmdline()]


def time_a_kill(server: Server, rank: int) -> tuple[float, float]:
    """A stream's longest pause, and the time that a prompt as long as its replay takes."""
    wait_until(
        lambda: series_values(server, "lockstep_replicas", state="live") == [2],
        "both replicas serve",
    )
    began = time.monotonic()
    list(open_stream(server, PROMPT_IDS + PROMPT_IDS[:KILL_AT], 1))
    replay = time.monotonic() - began

    ranks = server.process.workers()
    losses = series_values(server, "lockstep_failovers_total", cause="lost")[0]
    arrivals: list[float] = []
    for _ in open_stream(server, PROMPT_IDS, 800):
        arrivals.append(time.monotonic())
        if len(arrivals) == KILL_AT:
            busy_replica(server, ranks)[rank].kill()
    assert series_values(server, "lockstep_failovers_total", cause="lost") == [losses + 1]
    return max(later - earlier for earlier, later in pairwise(arrivals)), replay


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=10, help="how many pauses to time")
    parser.add_argument("--log", type=Path, default=Path("build/chaos.log"), help="the servers'")
    given = parser.parse_args()

    logging.basicConfig(filename=given.log, filemode="w", format="%(message)s")
    with tempfile.TemporaryDirectory() as folder:
        model = chaos_model(Path(folder))
        outcome = run_chaos(model, given.streams, given.faults, given.seed)
        # A message is then a token, and no gap between two is the server's own choice.
        with serve(*model, "--replicas", 2, "--tp", RANKS, "--stream-interval", 0) as server:
            timings = [time_a_kill(server, kill % RANKS) for kill in range(given.kills)]

    print(
        f"{given.streams} streams of {outcome.tokens} tokens were replayed {outcome.replays} times"
    )
    print(f"faults: {dict(sorted(outcome.faults.items()))}")
    print(f"lost: {outcome.lost}\ndiffering: {outcome.differing}\nleaked: {outcome.leaks}")
    if timings:
        pauses, replays = zip(*timings, strict=True)
        print(
            f"a kill paused a stream for {statistics.median(pauses):.3f} s (median) and at most "
            f"{max(pauses):.3f} s; the replay alone takes {statistics.median(replays):.3f} s"
        )
    failed = outcome.lost or outcome.differing or outcome.leaks
    return 1 if failed or outcome.faults.total() < given.faults else 0


if __name__ == "__main__":
    sys.exit(main())
