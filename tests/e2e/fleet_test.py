"""A router follows its replicas as they come, go and are upgraded."""

import shlex
import signal
import subprocess
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from tests.support import cluster
from tests.support.checkpoints import RANDOM, TINY
from tests.support.cluster import ANY_PORT, Process, is_serving, wait_until, worker_group
from tests.support.grpc_calls import answer, await_open_requests, error_code, generate, ids
from tests.support.paths import LOCKSTEP, TINY_MODELS
from tests.support.protos import text_model_pb2

QWEN = TINY_MODELS / "qwen3"
NAME = "leaders.test"


def served_name(server):
    return server.text_model.Info(text_model_pb2.InfoRequest()).model


class PrivateDns:
    """Runs a router in a mount namespace where a hosts file alone answers lookups."""

    def __init__(self, folder):
        self.hosts = folder / "hosts"
        self.hosts.touch()
        (folder / "nsswitch.conf").write_text("hosts: files\n")
        mounts = [
            shlex.join(["mount", "--bind", str(folder / name), f"/etc/{name}"])
            for name in ("hosts", "nsswitch.conf")
        ]
        inner = " && ".join([*mounts, 'exec "$0" "$@"'])
        command = shlex.join(["unshare", "-rm", "sh", "-c", inner, str(LOCKSTEP)])
        self.program = folder / "lockstep"
        self.program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.program.chmod(0o755)
        probe = subprocess.run([self.program, "--version"], capture_output=True, text=True)
        if probe.returncode != 0:
            pytest.skip(f"the test needs a mount namespace: {probe.stderr}")

    def publish(self, *hosts):
        self.hosts.write_text("".join(f"{host} {NAME}\n" for host in hosts))

    @contextmanager
    def router(self, port, *flags):
        words = ("router", "--workers-dns", f"{NAME}:{port}", "--grpc", ANY_PORT, *flags)
        with Process(*words, program=self.program) as process:
            yield process


def test_a_router_follows_dns(tmp_path):
    dns = PrivateDns(tmp_path)
    with ExitStack() as stack:
        first = stack.enter_context(worker_group(TINY, 1, listen="127.0.0.2:0"))
        port = first.address.rpartition(":")[2]
        process = stack.enter_context(dns.router(port, "--join-timeout", 0.5))
        process.wait_for("cannot look up")
        with cluster.open_channel(process.address()) as channel:
            assert not is_serving(channel)

        dns.publish("127.0.0.2", "127.0.0.9")  # Nothing listens at the second.
        server = stack.enter_context(cluster.connect(process))
        expected = answer(server)

        second = stack.enter_context(worker_group(TINY, 1, listen=f"127.0.0.3:{port}"))
        dns.publish("127.0.0.3", "127.0.0.9")
        process.wait_for("found a replica at 127.0.0.3")
        dns.publish()
        wait_until(lambda: process.log.count("cannot look up") == 2, "a lookup has failed")

        # The first has left DNS, but serves for as long as it is connected.
        second.ranks[0].popen.kill()
        process.wait_for("lost the worker at 127.0.0.3")
        assert answer(server) == expected
        first.ranks[0].popen.kill()
        process.wait_for(r"dropped the replica at 127\.0\.0\.2")
        wait_until(lambda: not is_serving(server.channel), "it is unready")

        # The failed lookups have not made it forget the second.
        with worker_group(TINY, 1, listen=second.address):
            assert answer(server) == expected
        assert "127.0.0.9" not in process.log


def test_a_discovered_worker_that_refuses_the_router_is_named(tmp_path):
    dns = PrivateDns(tmp_path)
    dns.publish("127.0.0.1")
    (tmp_path / "token").write_text("a-token-that-the-router-lacks\n")
    with (
        worker_group(TINY, 1, "--cluster-token-file", tmp_path / "token") as group,
        dns.router(group.address.rpartition(":")[2]) as process,
    ):
        process.wait_for(f"warning .*{group.address}.*token")
        assert process.popen.poll() is None


def test_a_router_serves_before_all_listed_workers_are_there(tmp_path):
    late = f"unix:{tmp_path}/late"
    with worker_group(TINY, 1) as first, cluster.router([late, first.address]) as server:
        expected = answer(server)
        with worker_group(TINY, 2, listen=late):
            first.ranks[0].popen.kill()
            assert answer(server) == expected


def test_a_rolling_upgrade_switches_new_requests_and_leaves_open_ones(tmp_path, endless_config):
    addresses = [f"unix:{tmp_path}/{name}" for name in "ab"]
    old_flags = ("--model-name", "old", *RANDOM)
    with ExitStack() as stack:
        old = [
            stack.enter_context(worker_group(endless_config, 1, *old_flags, listen=address))
            for address in addresses
        ]
        server = stack.enter_context(cluster.router(addresses))
        expected = answer(server)

        old[0].ranks[0].popen.terminate()
        assert old[0].ranks[0].wait() == 0
        stack.enter_context(worker_group(QWEN, 1, listen=addresses[0]))
        wait_until(lambda: server.process.log.count("found a replica") == 3, "it sees the new one")
        assert (served_name(server), answer(server)) == ("old", expected)  # One against one.

        stream = generate(server, max_tokens=1000)
        first = next(stream)
        old[1].ranks[0].popen.terminate()
        server.process.wait_for("new requests go to")
        assert served_name(server) == "qwen3"
        assert is_serving(server.channel)
        with cluster.serve(QWEN) as reference:
            assert answer(server) == answer(reference)
        messages = [first, *stream]
        assert len(ids(messages)) == 1000
        assert f"not {messages[-1].fingerprint}" in server.process.log

        assert old[1].ranks[0].wait() == 0
        stack.enter_context(worker_group(QWEN, 1, listen=addresses[1]))
        server.process.wait_for(f"no replica with fingerprint {messages[-1].fingerprint} is left")


def test_requests_do_not_wait_for_a_fingerprint_that_has_been_replaced(tmp_path):
    address = f"unix:{tmp_path}/worker"
    flags = ("--failover-timeout", 10 * cluster.HANG_GUARD)
    with worker_group(TINY, 1, listen=address) as old, cluster.router([address], *flags) as server:
        expected = answer(server)
        old.ranks[0].popen.send_signal(signal.SIGINT)
        old.ranks[0].wait()
        waiting = generate(server)
        await_open_requests(server, 1)
        with worker_group(QWEN, 1, listen=address):
            assert error_code(waiting) == grpc.StatusCode.UNAVAILABLE
            assert served_name(server) == "qwen3"
        with worker_group(TINY, 2, listen=address):
            wait_until(lambda: served_name(server) == "llama", "it has rolled back")
            assert answer(server) == expected
