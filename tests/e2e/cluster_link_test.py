"""The link between a router and a worker: silence, the cluster token and mutual TLS."""

import os
import select
import signal
import socket
import threading
import time
from contextlib import contextmanager, suppress

import grpc
import pytest
from grpc import StatusCode as Code

from tests.support import cluster
from tests.support.certificates import make_certificate
from tests.support.checkpoints import TINY
from tests.support.cluster import ANY_PORT, HANG_GUARD, Process, is_serving
from tests.support.grpc_calls import PROMPT, answer, error_code, refusal
from tests.support.lifecycle import failure
from tests.support.logits import start_logits
from tests.support.protos import worker_pb2, worker_pb2_grpc


def router_failure(address, *flags, **how):
    with Process("router", "--workers", address, "--grpc", ANY_PORT, *flags, **how) as process:
        return failure(process)


@pytest.fixture(scope="module")
def plain():
    with cluster.worker_group(TINY, 1) as group:
        yield group


def test_a_router_that_was_paused_with_its_worker_does_not_blame_it(plain):
    with cluster.router([plain.address], "--worker-timeout", 2) as server:
        router, worker = server.process.popen, plain.ranks[0].popen
        for process in router, worker:
            process.send_signal(signal.SIGSTOP)
        time.sleep(2.2)
        router.send_signal(signal.SIGCONT)
        time.sleep(0.2)
        worker.send_signal(signal.SIGCONT)
        assert answer(server)
        assert "lost the worker" not in server.process.log


@contextmanager
def relay(target):
    """Yields an address that leads to `target`, and a function that cuts its connections.

    A cut connection stays open and carries nothing, for ever. New ones work.
    """
    host, _, port = target.rpartition(":")
    cut, done = threading.Event(), threading.Event()

    def run(listener):
        peers, sockets = {}, []
        while not done.is_set():
            if cut.is_set():
                peers.clear()
                cut.clear()
            for ready in select.select([listener, *peers], [], [], 0.05)[0]:
                if ready is listener:
                    near, far = listener.accept()[0], socket.create_connection((host, port))
                    sockets += near, far
                    peers |= {near: far, far: near}
                    continue
                data = b""
                with suppress(ConnectionError):
                    data = ready.recv(1 << 16)
                    peers[ready].sendall(data)
                if not data:
                    del peers[ready]
        for end in sockets:
            end.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=run, args=(listener,))
        thread.start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}", cut.set
        finally:
            done.set()
            thread.join()


def test_a_dead_connection_is_replaced_by_a_new_one(plain):
    flags = ("--worker-timeout", 1)
    with relay(plain.address) as (address, cut), cluster.router([address], *flags) as server:
        expected = answer(server)
        cut()
        server.process.wait_for("(?s)silent for 1 s.*the worker at .* is back")
        assert answer(server) == expected


def test_every_call_but_health_needs_one_of_the_tokens(tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text("first-secret\nsecond-secret\n")
    guarded = ("--cluster-token-file", tokens, "--log-level", "debug")

    def holding(token):
        return {"env": os.environ | {"LOCKSTEP_CLUSTER_TOKEN": token}}

    with cluster.worker_group(TINY, 2, *guarded) as group:
        assert is_serving(group.channel)
        describe = worker_pb2.DescribeRequest()
        for token in "second-secre", "second-secrets", "x":
            metadata = [("authorization", f"Bearer {token}")]
            assert (
                refusal(group.stub.Describe, describe, metadata=metadata)[0] == Code.UNAUTHENTICATED
            )
        for call in (
            group.stub.Session(iter([]), timeout=HANG_GUARD),
            group.stub.BulkSession(iter([]), timeout=HANG_GUARD),
            start_logits(group.stub, PROMPT),
            worker_pb2_grpc.RankGroupStub(group.channel).Join(iter([]), timeout=HANG_GUARD),
        ):
            assert error_code(call) == Code.UNAUTHENTICATED

        assert "cluster token is missing" in router_failure(group.address)
        assert "cluster token is wrong" in router_failure(group.address, **holding("third-secret"))
        with cluster.worker(TINY, 1, 2, group.address, **holding("third-secret")) as stranger:
            assert "cluster token is wrong" in failure(stranger)
        with cluster.router([group.address], **holding("second-secret")) as server:
            assert len(answer(server)) == 8
    assert group.ranks[0].log.count("refused a call") == 1
    assert "-secre" not in group.ranks[0].log + server.process.log


def test_serve_keeps_a_token_from_its_own_workers():
    with cluster.serve(TINY, env=os.environ | {"LOCKSTEP_CLUSTER_TOKEN": "secret"}) as server:
        assert len(answer(server)) == 8


def test_a_worker_warns_if_anybody_may_call_it(plain):
    with cluster.worker(TINY, 0, 1, "0.0.0.0:0") as worker:
        worker.wait_for("open to the network with no cluster token")
    assert "open to the network" not in plain.ranks[0].log


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """Two authorities, `ours` and `theirs`, and a certificate from each for the name `worker`."""
    folder = tmp_path_factory.mktemp("pki")
    for name in "ours", "theirs":
        make_certificate(folder, name, "DNS:worker", make_certificate(folder, f"{name}-ca"))
    both = "".join((folder / f"{name}-ca.crt").read_text() for name in ("ours", "theirs"))
    (folder / "both-ca.crt").write_text(both)
    return folder


def tls(pki, identity="ours", authority="ours", name="worker"):
    files = {"ca": f"{authority}-ca.crt", "cert": f"{identity}.crt", "key": f"{identity}.key"}
    flags = [f"--cluster-tls-{flag}={pki / file}" for flag, file in files.items()]
    return [*flags, f"--cluster-tls-name={name}"]


def test_mutual_tls_admits_only_what_the_authority_signed(pki, plain):
    with (
        cluster.worker(TINY, 0, 2, ANY_PORT, *tls(pki)) as leader,
        cluster.worker(TINY, 1, 2, leader.address(), *tls(pki)),
    ):
        address = leader.address()
        with cluster.router([address], *tls(pki)) as server:
            assert len(answer(server)) == 8

        assert "for another name" in router_failure(address, *tls(pki, name="other"))
        assert "not signed by" in router_failure(address, *tls(pki, "theirs", "theirs"))
        for flags in [], tls(pki, "theirs", "both"):
            assert "wants mutual TLS" in router_failure(address, "--join-timeout", 1, *flags)
        with cluster.worker(TINY, 1, 2, address, *tls(pki, "theirs", "theirs")) as stranger:
            assert "not signed by" in failure(stranger)

        # A client that trusts the worker, but shows no certificate.
        credentials = grpc.ssl_channel_credentials((pki / "ours-ca.crt").read_bytes())
        options = [("grpc.ssl_target_name_override", "worker"), ("grpc.enable_http_proxy", 0)]
        with grpc.secure_channel(address, credentials, options) as channel:
            describe = worker_pb2_grpc.WorkerStub(channel).Describe
            assert refusal(describe, worker_pb2.DescribeRequest())[0] == Code.UNAVAILABLE
    assert "does not speak TLS" in router_failure(plain.address, *tls(pki))


def test_unusable_credentials_are_refused_at_the_start(pki):
    for flags, message in [
        (["--cluster-token-file", os.devnull], "--cluster-token-file"),
        (["--cluster-tls-name", "worker"], "needs all of"),
        (tls(pki)[1:], "needs all of"),
        (tls(pki, "theirs"), "does not vouch for the certificate"),
        ([*tls(pki), "--cluster-tls-key", pki / "theirs.key"], "does not match"),
        ([*tls(pki), "--cluster-tls-ca", pki / "ours.key"], "--cluster-tls-ca: the TLS"),
    ]:
        with cluster.worker(TINY, 0, 1, ANY_PORT, *flags) as worker:
            assert message in failure(worker)
