"""Groups whose ranks are joined by a network, as real processes in network namespaces."""

import os
import shutil
import signal
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support import cluster
from tests.support.checkpoints import RANDOM, TINY, write_config
from tests.support.cluster import ANY_PORT, HANG_GUARD, WorkerGroup, worker
from tests.support.grpc_calls import generate, tokens_of
from tests.support.lifecycle import failure
from tests.support.namespaces import two_hosts
from tests.support.paths import LOCKSTEP, SIMULATED
from tests.support.protos import worker_pb2_grpc
from tests.support.same_bits import Case
from tests.support.scrape import scrape
from tests.support.simulator import needs_simulator

PORT = 50052
NETWORK = ("--transport", "network")
NO_PROXY = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}


@pytest.fixture
def hosts(tmp_path):
    with two_hosts(tmp_path) as made:
        yield made


@pytest.fixture(scope="module")
def case():
    return Case(TINY, ["--threads", 1], [1, 33, 150], 12)


def start(host, model, rank, tp, address, *flags, program=LOCKSTEP):
    words = (model, rank, tp, f"{address}:{PORT}", *flags)
    return worker(*words, program=host.program(program), env=NO_PROXY)


@contextmanager
def spread(hosts, model, followers, *flags, listen="0.0.0.0", program=LOCKSTEP):
    """Rank 0 on the near host. `followers` has each other rank's host and its way to rank 0."""
    with ExitStack() as stack:
        tp = len(followers) + 1
        ranks = [
            stack.enter_context(start(host, model, rank, tp, address, *flags, program=program))
            for rank, (host, address) in enumerate(followers, 1)
        ]
        leader = stack.enter_context(
            start(hosts.near, model, 0, tp, listen, *flags, program=program)
        )
        leader.wait_for(r"\] ready after ")
        address = f"{hosts.front}:{PORT}"
        channel = stack.enter_context(cluster.open_channel(address))
        yield WorkerGroup([leader, *ranks], address, channel, worker_pb2_grpc.WorkerStub(channel))


def test_a_group_on_two_hosts_gives_the_bits_of_one_process(hosts, case):
    # Rank 1 calls through loopback, and must still listen where rank 2 can reach it.
    followers = [(hosts.near, "127.0.0.1"), (hosts.far, hosts.near.ipv4)]
    with spread(hosts, TINY, followers, "--threads", 1) as group:
        case.check_together(group)
        for rank, host in zip(group.ranks, [hosts.near, hosts.near, hosts.far], strict=True):
            rank.wait_for(f"over the network, from {host.ipv4} on link0")
            process = psutil.Process(rank.popen.pid)
            assert "lockstep-collectives" not in Path(f"/proc/{process.pid}/maps").read_text()
        group.ranks[2].popen.terminate()
        assert [rank.wait() for rank in group.ranks] == [0, 0, 0]


@pytest.mark.skipif(not Path("/proc/net/if_inet6").exists(), reason="this machine has no IPv6")
def test_a_group_forms_over_ipv6(hosts, case):
    followers = [(hosts.far, f"[{hosts.near.ipv6}]")]
    with spread(hosts, TINY, followers, "--threads", 1, listen="[::]") as group:
        case.check_together(group)
        group.ranks[1].wait_for(f"from {hosts.far.ipv6} on link0")


@needs_simulator
def test_simulated_gpus_take_their_plans_from_the_network():
    case = Case(TINY, ["--kv-cache-tokens", 2048], [1, 33], 6, SIMULATED)
    with case.group(*NETWORK, tp=2) as group:
        assert "cuda/sm_" in group.ranks[1].log and "over the network" in group.ranks[1].log
        case.check_together(group)
        group.ranks[1].popen.kill()
        assert "rank 1 was lost" in failure(group.ranks[0])


def test_a_cut_link_moves_a_stream_to_another_replica(hosts, tmp_path):
    model = write_config(tmp_path)
    flags = (*RANDOM, "--context", 4096, "--step-timeout", 2)
    spare = f"unix-abstract:{os.getpid()}-{tmp_path.name}"

    def stream(server):
        options = {"temperature": 0.9, "seed": 3, "frequency_penalty": 0.1, "logprobs": 2}
        return generate(server, max_tokens=1500, **options)

    with (
        spread(hosts, model, [(hosts.far, hosts.near.ipv4)], *flags) as group,
        cluster.worker_group(model, 1, *flags, listen=spare) as other,
        cluster.router([group.address, spare], env=NO_PROXY) as server,
    ):
        # The second stream is the less loaded replica's, so the group has one of the two.
        streams = [stream(server), stream(server)]
        firsts = [next(one) for one in streams]
        hosts.cut()
        disturbed = [tokens_of([first, *rest]) for first, rest in zip(firsts, streams, strict=True)]
        assert "rank 1 did not answer rank 0 within 2 s" in failure(group.ranks[0])
        assert "rank 0" in failure(group.ranks[1]).partition("] ")[2]
        assert other.ranks[0].popen.poll() is None
        expected = tokens_of(stream(server))
        assert len(expected) == 1500
        assert disturbed == [expected, expected]
        assert scrape(server).total("lockstep_failovers_total", cause="lost") == 1


def test_a_rank_outlasts_a_name_that_does_not_resolve_and_a_leader_that_restarts(hosts):
    with ExitStack() as stack:

        def rank(host, number, address, *flags):
            return stack.enter_context(start(host, TINY, number, 3, address, *flags))

        early = rank(hosts.far, 1, "leader.test")
        impatient = rank(hosts.far, 2, "leader.test", "--join-timeout", 0.5)
        assert "DNS resolution failed" in failure(impatient)
        with hosts.far.hosts_file.open("a") as names:
            names.write(f"{hosts.near.ipv4} leader.test\n")
        # It gives up on rank 2 alone, so rank 1 had reached it.
        first = rank(hosts.near, 0, "0.0.0.0", "--join-timeout", 2)
        assert "] rank 2 did not join" in failure(first)
        rank(hosts.far, 2, "leader.test")
        rank(hosts.near, 0, "0.0.0.0").wait_for(r"\] ready after ")
        early.wait_for("joined the group")


@pytest.mark.parametrize(
    ("victim", "blow", "timeout"),
    [
        (0, signal.SIGKILL, HANG_GUARD * 9),
        (2, signal.SIGKILL, HANG_GUARD * 9),
        (1, signal.SIGSTOP, 1.5),
    ],
)
def test_every_survivor_names_the_rank_that_was_lost(victim, blow, timeout):
    with cluster.worker_group(TINY, 3, *NETWORK, "--step-timeout", timeout) as group:
        group.ranks[victim].popen.send_signal(blow)
        for survivor in group.ranks[:victim] + group.ranks[victim + 1 :]:
            cause = failure(survivor)
            assert f"rank {victim} was lost" in cause or f"rank {victim} did not answer" in cause


def test_another_build_transport_or_token_is_refused_but_a_smaller_cache_is_not(tmp_path):
    image = LOCKSTEP.read_bytes()
    at = image.index(b"\x14\0\0\0\x03\0\0\0GNU\0") + 16  # The linker's hash of the program.
    other_build = Path(shutil.copy(LOCKSTEP, tmp_path))
    with other_build.open("r+b") as program:
        program.seek(at)
        program.write(bytes([image[at] ^ 1]))
    member = os.environ | {"LOCKSTEP_CLUSTER_TOKEN": "the-token-of-this-cluster"}
    flags = (*NETWORK, "--context", 64)

    with worker(TINY, 0, 2, ANY_PORT, *flags, env=member) as leader:

        def follower(*more, **how):
            return worker(TINY, 1, 2, leader.address(), *more, **({"env": member} | how))

        for process, message in [
            (follower(*flags, program=other_build), "give all ranks the same build"),
            (follower("--context", 64), "rank 1 has --transport auto but rank 0 has"),
            (follower(*flags, env=None), "token"),
        ]:
            with process:
                assert message in failure(process)
        with follower(*flags, "--kv-cache-tokens", 64):
            leader.wait_for("another rank limits the KV cache to 64 tokens")
            leader.wait_for(r"\] ready after ")
