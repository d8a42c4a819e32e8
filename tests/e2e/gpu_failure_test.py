"""How a replica on simulated GPUs ends when a rank or NCCL fails it."""

import json
import os
import re
import signal
from pathlib import Path

import grpc
import pytest

from tests.support import cluster
from tests.support.cluster import ANY_PORT, HANG_GUARD, Process, start_serve
from tests.support.grpc_calls import error_code
from tests.support.lifecycle import failure
from tests.support.logits import start_logits
from tests.support.paths import BUILD, SIMULATED, TINY_MODELS
from tests.support.protos import worker_pb2_grpc
from tests.support.simulator import needs_simulator

pytestmark = needs_simulator

FLAGS = ("--random-weights", "--kv-cache-tokens", 65536, "--max-running", 2)
NEVER = 10 * HANG_GUARD


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """With random weights, its answers outlast any test."""
    folder = tmp_path_factory.mktemp("endless")
    config = json.loads((TINY_MODELS / "llama" / "config.json").read_text())
    config |= {"num_hidden_layers": 1, "max_position_embeddings": 65536}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def cause(process):
    """Why it failed, which must not be an objection of the simulator's."""
    line = failure(process)
    assert "simulated GPU:" not in process.log
    return line.partition("] ")[2]


@pytest.mark.parametrize(
    ("tp", "victim", "blow", "timeout", "message"),
    [
        (2, 0, signal.SIGKILL, NEVER, "rank 0 was lost"),
        (3, 2, signal.SIGKILL, NEVER, "rank 2 was lost"),
        (2, 0, signal.SIGSTOP, 2, r"rank 0 did not answer rank \d within 2 s \(--step-timeout\)"),
        (3, 1, signal.SIGSTOP, 2, r"rank 1 did not answer rank \d within 2 s \(--step-timeout\)"),
    ],
    ids=["kill-leader", "kill-follower", "freeze-leader", "freeze-follower"],
)
def test_losing_a_rank_mid_stream_ends_the_others(endless, tp, victim, blow, timeout, message):
    shared_memory = set(os.listdir("/dev/shm"))
    flags = (*FLAGS, "--step-timeout", timeout, "--log-level", "debug")
    with cluster.worker_group(endless, tp, *flags, program=SIMULATED) as group:
        stream = start_logits(group.stub, [5, 6, 7])
        for rank in group.ranks:
            rank.wait_for("captured the graph")
        for _ in range(4):
            next(stream)
        group.ranks[victim].popen.send_signal(blow)

        for survivor in group.ranks[:victim] + group.ranks[victim + 1 :]:
            # All of it: the watchdog adds to the message if NCCL's abort does not end.
            assert re.fullmatch(f"{message}(, so its group cannot go on)?", cause(survivor))
        group.ranks[victim].popen.kill()
        assert error_code(stream) in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
    assert set(os.listdir("/dev/shm")) <= shared_memory


def test_ranks_with_host_ids_share_a_gpu_and_stop_in_order(endless):
    def worker(rank, address):
        env = os.environ | {"NCCL_HOSTID": f"host{rank}"}
        flags = (*FLAGS, "--gpus", "0,0")
        return cluster.worker(endless, rank, 2, address, *flags, program=SIMULATED, env=env)

    with (
        worker(0, ANY_PORT) as leader,
        worker(1, leader.address()) as follower,
        cluster.open_channel(leader.address()) as channel,
    ):
        stream = start_logits(worker_pb2_grpc.WorkerStub(channel), [5, 6, 7])
        for _ in range(4):
            next(stream)
        leader.popen.send_signal(signal.SIGINT)
        assert (leader.wait(), follower.wait()) == (0, 0)
        assert "stopping with rank 0" in follower.lines[-1]


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        (["--gpus", "1,1"], {}, "each rank needs a GPU of its own (--gpus)"),
        (
            [],
            {"LOCKSTEP_SIMULATED_NCCL_VERSION": "22105"},
            "needs NCCL 2.27.0 or later, but libnccl.so.2 is 2.21.5",
        ),
    ],
    ids=["one-gpu", "old-nccl"],
)
def test_serve_says_why_no_group_can_form(endless, flags, variables, message):
    with start_serve(
        endless, "--tp", 2, *FLAGS, *flags, program=SIMULATED, env=os.environ | variables
    ) as process:
        assert message in cause(process)


def test_without_nccl_a_worker_says_to_install_it(endless, tmp_path):
    """The loader is kept from the stand-in, and an empty file hides any real NCCL."""
    simulator = BUILD / "tests" / "lib" / "liblockstep_simulator.so"
    (tmp_path / simulator.name).symlink_to(simulator)
    (tmp_path / "libnccl.so.2").touch()
    loader = re.search(r"/\S*/ld-linux\S*", Path("/proc/self/maps").read_text())[0]
    start = ["--inhibit-rpath", "", "--library-path", tmp_path, SIMULATED]
    words = ["worker", "--model", endless, "--tp", 2, "--listen", ANY_PORT, *FLAGS]
    with Process(*start, *words, program=Path(loader)) as process:
        assert "--tp above 1 on GPUs needs NCCL; install it" in cause(process)
