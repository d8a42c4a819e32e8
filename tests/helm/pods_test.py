"""The chart's CPU pods, run with their own arguments, variables, files and probes."""

import json
import signal
from contextlib import closing

import pytest

from tests.helm.chart import EXAMPLES
from tests.helm.leader_worker_sets import expand_leader_worker_sets
from tests.helm.node import Node
from tests.support.certificates import make_certificate
from tests.support.scrape import Scrape
from tests.support.text_models import tiny_text_model

REQUEST = {"prompt": "Once", "max_tokens": 8, "temperature": 0}


@pytest.fixture
def node(namespace, tmp_path):
    models = tmp_path / "models"
    models.mkdir()
    tiny_text_model(models)
    with closing(Node(namespace, tmp_path, {"models": models})) as node:
        yield node


def deploy(node, worker, **more):
    """The CPU example with a tiny model and one router. `worker` and `more` are further values."""
    volume = {"persistentVolumeClaim": {"claimName": "models"}}
    config = {"threads": 1, "kv_cache_tokens": 1024} | worker.get("config", {})
    values = {
        "model": {"source": "/models/tiny", "volume": volume},
        "router": {"replicas": 1},
        "worker": worker | {"minReadySeconds": 0, "config": config},
    }
    node.namespace.deploy(values | more, "-f", EXAMPLES / "cpu.yaml")


def wait_for_ready(node, pods):
    node.run_until(lambda: sum(it.ready for it in node.pods.values()) == pods, "all pods are ready")
    for pod in node.pods.values():
        assert pod.passes("startup") and pod.passes("liveness"), pod.name


def complete(node, scheme="HTTP", key="none"):
    """The text of an answer, or None if the request is refused."""
    (router,) = node.component("router")
    curl = ("--json", json.dumps(REQUEST), "--oauth2-bearer", key)
    body = router.get("/v1/completions", "http", scheme, *curl)
    if body is None:
        return None
    assert json.loads(body)["usage"]["completion_tokens"] == REQUEST["max_tokens"]
    return json.loads(body)["choices"][0]["text"]


def replicas(node):
    (router,) = node.component("router")
    counts = Scrape(router.get("/metrics")).by("lockstep_replicas", "state")
    return {state: count for state, count in counts.items() if count}


def ranks(node):
    """The replica and rank of each series of step times that the workers export."""
    return sorted(
        (int(sample.labels["replica"]), int(sample.labels["rank"]))
        for pod in node.component("worker")
        for sample in Scrape(pod.get("/metrics")).matching("lockstep_step_duration_seconds_count")
    )


def run_helm_test(node):
    node.namespace.call("POST", "pods", node.namespace.test_pod())
    node.run_until(lambda: any(pod.exits for pod in node.component("test")), "the test has ended")
    assert node.component("test")[0].exits == [0]


def test_ranks_in_one_pod_serve_and_scale(node):
    deploy(node, {})
    wait_for_ready(node, 3)
    node.run_until(lambda: replicas(node) == {"live": 2}, "the router has both groups")
    assert ranks(node) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    text = complete(node)
    assert text
    run_helm_test(node)

    deploy(node, {"replicas": 1})

    node.run_until(lambda: node.deleted and replicas(node) == {"live": 1}, "one group has left")
    assert [pod.exits for pod in node.deleted] == [[0]]
    assert complete(node) == text


def test_an_old_pod_restarts_with_its_own_config_after_a_bad_upgrade(node):
    deploy(node, {"replicas": 1, "ranksPerPod": 1})
    wait_for_ready(node, 2)
    (router,) = node.component("router")
    bad = {"replicas": 1, "config": {"no_such_flag": 1}, "podLabels": {"test": "broken"}}

    deploy(node, {"replicas": 1, "ranksPerPod": 1}, router=bad)
    router.send(signal.SIGKILL)

    node.run_until(lambda: router.exits and router.ready, "the old router is back")
    assert len(router.exits) == 1


def test_ranks_across_pods_serve_and_upgrade_a_group_at_a_time(node):
    shape = {"podsPerGroup": 2, "ranksPerPod": 1}
    deploy(node, shape)
    wait_for_ready(node, 5)
    node.run_until(lambda: replicas(node) == {"live": 2}, "the router has both groups")
    assert ranks(node) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    text = complete(node)
    assert text

    # Old and new ranks now refuse each other, and the fingerprint changes, as with a new image.
    deploy(node, shape | {"config": {"context": 96}})

    def upgraded():
        ready = [pod.name[-1] for pod in node.component("worker") if pod.ready]
        assert max(ready.count(group) for group in "01") == 2, "no whole group is left"
        return len(node.deleted) == 4 and len(ready) == 4

    node.run_until(upgraded, "every worker is new and ready")
    assert [pod.name[-1] for pod in node.deleted] == ["1", "1", "0", "0"]
    assert [pod.exits[0] for pod in node.deleted] == [0, 0, 0, 0]
    wait_for_ready(node, 5)
    node.run_until(lambda: replicas(node) == {"live": 2}, "the router has both new groups")
    assert complete(node) == text


def test_a_leader_worker_set_serves_with_every_secret_and_outlives_a_pod(node, tmp_path):
    names = f"DNS:lockstep-worker,DNS:demo-lockstep.{node.namespace.name}.svc"
    certificate, key = (file.read_text() for file in make_certificate(tmp_path, "tls", names))
    node.namespace.add_secret(
        "tls", {"ca.crt": certificate, "tls.crt": certificate, "tls.key": key}
    )
    node.namespace.add_secret("keys", {"api-keys": "user", "admin-keys": "root", "token": "t" * 32})
    secrets = {it: {"name": "keys"} for it in ("apiKeys", "adminKeys", "clusterToken", "hubToken")}
    secrets |= {it: {"name": "tls"} for it in ("tls", "clusterTls")}
    deploy(node, {"kind": "LeaderWorkerSet", "replicas": 1, "podsPerGroup": 2}, secrets=secrets)
    expand_leader_worker_sets(node.namespace)
    wait_for_ready(node, 3)
    assert ranks(node) == [(0, 0), (0, 1), (0, 2), (0, 3)]
    assert complete(node, "HTTPS", "wrong") is None
    text = complete(node, "HTTPS", "user")
    assert text

    leader, follower = node.component("worker")
    follower.send(signal.SIGKILL)

    node.run_until(lambda: leader.exits and follower.exits, "the whole group has exited")
    wait_for_ready(node, 3)
    assert complete(node, "HTTPS", "user") == text
    run_helm_test(node)
