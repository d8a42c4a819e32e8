"""A router and workers that are started separately, as real processes."""

import os
import signal

import grpc
import pytest

from tests.support import cluster
from tests.support.checkpoints import TINY
from tests.support.cluster import ANY_PORT, HANG_GUARD, Process, is_serving, wait_until
from tests.support.grpc_calls import answer, error_code, generate
from tests.support.lifecycle import assert_quiet_exit, failure
from tests.support.paths import TINY_MODELS


def free_address(tmp_path):
    """One that a test can name before anything listens on it."""
    return f"unix-abstract:{os.getpid()}-{tmp_path.name}"


def test_router_and_ranks_start_in_any_order(tmp_path):
    address = free_address(tmp_path)
    with (
        Process("router", "--workers", address, "--grpc", ANY_PORT) as router,
        cluster.worker(TINY, 1, 2, address) as follower,
        cluster.open_channel(router.address()) as channel,
    ):
        follower.wait_for("waiting for the group")
        assert not is_serving(channel)
        with cluster.worker(TINY, 0, 2, address) as leader, cluster.connect(router) as server:
            assert is_serving(channel)
            with cluster.serve(TINY) as reference:
                assert answer(server) == answer(reference)
            router.popen.terminate()
            assert_quiet_exit(router)
            leader.popen.terminate()
            assert_quiet_exit(leader)
            assert_quiet_exit(follower)


def test_router_refuses_workers_that_it_cannot_use(tmp_path):
    with (
        cluster.worker_group(TINY, 1) as llama,
        cluster.worker_group(TINY_MODELS / "qwen3", 1) as qwen,
        cluster.router([llama.address]) as server,
    ):
        for workers, timeout, message in [
            (f"{llama.address}, {qwen.address}", HANG_GUARD, "different fingerprints"),
            (server.address, HANG_GUARD, "is not a worker"),
            (free_address(tmp_path), 0.5, "raise --join-timeout"),
        ]:
            flags = ("--workers", workers, "--grpc", ANY_PORT, "--join-timeout", timeout)
            with Process("router", *flags) as process:
                assert message in failure(process)


def test_ranks_that_do_not_fit_are_refused_and_the_group_still_forms():
    with cluster.worker(TINY, 0, 2, ANY_PORT) as leader:
        address = leader.address()

        def refusal(model, rank, tp, *flags):
            with cluster.worker(model, rank, tp, address, *flags) as process:
                return failure(process)

        assert "but rank 0 has" in refusal(TINY_MODELS / "qwen3", 1, 2)
        assert "but rank 0 has" in refusal(TINY, 1, 2, "--context", 64)
        assert "but rank 0 has" in refusal(TINY, 1, 3)
        assert "rank 2 is out of range" in refusal(TINY, 2, 3)
        with cluster.open_channel(address) as channel:
            assert not is_serving(channel)
            with cluster.worker(TINY, 1, 2, address):
                leader.wait_for("ready after")
                assert "rank 1 has already joined" in refusal(TINY, 1, 2)
                assert is_serving(channel)


@pytest.mark.parametrize(("rank", "message"), [(0, "rank 1 did not join"), (1, "no group formed")])
def test_a_rank_does_not_wait_forever(tmp_path, rank, message):
    with cluster.worker(TINY, rank, 2, free_address(tmp_path), "--join-timeout", 0.5) as process:
        assert message in failure(process)


@pytest.mark.parametrize(
    ("victim", "blow", "flags"),
    [
        (0, signal.SIGKILL, ("--step-timeout", 10 * HANG_GUARD)),
        (1, signal.SIGKILL, ("--step-timeout", 10 * HANG_GUARD)),
        (1, signal.SIGSTOP, ("--step-timeout", 2)),
    ],
)
def test_an_idle_group_exits_when_a_rank_is_lost(victim, blow, flags):
    with cluster.worker_group(TINY, 3, *flags) as group:
        group.ranks[victim].popen.send_signal(blow)
        for survivor in group.ranks[:victim] + group.ranks[victim + 1 :]:
            assert f"rank {victim}" in failure(survivor).partition("] ")[2]


def test_router_notices_a_frozen_worker_and_takes_it_back():
    flags = ("--worker-timeout", 1, "--failover-timeout", 0)
    with cluster.worker_group(TINY, 1) as group, cluster.router([group.address], *flags) as server:
        expected = answer(server)
        group.ranks[0].popen.send_signal(signal.SIGSTOP)
        assert error_code(generate(server)) == grpc.StatusCode.UNAVAILABLE
        wait_until(lambda: not is_serving(server.channel), "the router is unhealthy")
        group.ranks[0].popen.send_signal(signal.SIGCONT)
        wait_until(lambda: is_serving(server.channel), "the router is healthy")
        assert answer(server) == expected
