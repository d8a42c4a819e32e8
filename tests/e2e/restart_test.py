"""`serve` starts a replica again when it dies or freezes."""

import json
import os
import re
import shutil
import signal

import pytest

from tests.support import cluster
from tests.support.checkpoints import RANDOM, TINY
from tests.support.cluster import is_serving, start_serve, wait_until
from tests.support.grpc_calls import answer, generate, ids, start_stream


@pytest.mark.parametrize(
    ("tp", "rank", "blow", "flags", "cause"),
    [
        (2, 0, signal.SIGKILL, (), "rank 0 was killed by SIGKILL"),
        (3, 2, signal.SIGKILL, (), "rank 2 was killed by SIGKILL"),
        (2, 1, signal.SIGSTOP, ("--step-timeout", 1), "rank 1 .*--step-timeout"),
        (1, 0, signal.SIGSTOP, ("--worker-timeout", 1), "rank 0 was silent .*--worker-timeout"),
    ],
)
def test_a_stream_outlives_its_only_replica(endless_config, tp, rank, blow, flags, cause):
    with cluster.serve(endless_config, "--tp", tp, *flags, *RANDOM) as server:
        workers = server.process.workers()
        stream = start_stream(server)
        expected = answer(server)
        workers[rank].send_signal(blow)
        server.process.wait_for(f"{cause}.*; restarting replica 0 of .* in 0 s")
        assert answer(server) == expected
        assert stream.is_active()
        assert not any(worker.is_running() for worker in workers)
        assert len(server.process.workers()) == tp


def test_only_the_replica_that_failed_restarts():
    with cluster.serve(TINY, "--replicas", 2, "--tp", 2) as server:
        expected, workers = answer(server), server.process.workers()
        workers[1].kill()
        replica = server.process.wait_for(r"rank 1 of replica (\d) was killed")[1]
        assert is_serving(server.channel)
        server.process.wait_for(f"replica {replica} of llama has restarted")
        assert [worker.is_running() for worker in workers] == [False, False, True, True]
        assert len(server.process.workers()) == 4
        assert answer(server) == expected


def test_a_replica_that_cannot_load_backs_off_until_it_can(tmp_path):
    model = shutil.copytree(TINY, tmp_path / "model")
    with cluster.serve(model) as server:
        expected = ids(generate(server, max_tokens=8))
        (model / "config.json").rename(tmp_path / "config.json")
        server.process.workers()[0].kill()
        wait_until(lambda: not is_serving(server.channel), "it is unready")
        waiting = generate(server, max_tokens=8)
        server.process.wait_for("config.json.* in 1 s")
        (tmp_path / "config.json").rename(model / "config.json")
        assert ids(waiting) == expected
        pauses = re.findall(r"restarting replica .* in (\S+) s", server.process.log)
        assert pauses[:4] == ["0", "0.25", "0.5", "1"]


def test_a_restart_that_hangs_is_given_up():
    with cluster.serve(TINY, "--join-timeout", 2, "--worker-timeout", 2) as server:
        expected = answer(server)
        server.process.workers()[0].kill()
        server.process.wait_for("restarting")
        wait_until(lambda: server.process.workers(), "it has been started again")
        (loading,) = server.process.workers()
        loading.suspend()
        server.process.wait_for(r"\(--(join|worker)-timeout\); restarting")
        assert answer(server) == expected
        assert not loading.is_running()


def test_workers_log_as_serve_does_and_ask_it_for_no_token():
    env = os.environ | {"LOCKSTEP_CLUSTER_TOKEN": "meant-for-another-cluster"}
    with start_serve(TINY, "--log-format", "json", env=env) as process:
        process.wait_for("serving llama on")
        assert {json.loads(line)["process"] for line in process.lines} == {"serve", "rank 0"}
