"""The chart on a real API server, which admits only restricted pods. No pod runs here."""

import pytest

from tests.helm.chart import CHART, EXAMPLES, HelmError
from tests.helm.control_plane import ApiError
from tests.helm.leader_worker_sets import expand_leader_worker_sets
from tests.support.cluster import wait_until

PODS_OF_EXAMPLE = {"cpu": 4, "one-gpu": 3, "eight-gpus": 3, "two-nodes": 4}
PLACEMENT = {
    "autoscaling": {"enabled": True},
    "env": [{"name": "https_proxy", "value": "proxy:3128"}],
    "volumes": [{"name": "authorities", "configMap": {"name": "authorities"}}],
    "volumeMounts": [{"name": "authorities", "mountPath": "/authorities"}],
    "podLabels": {"team": "a"},
    "podAnnotations": {"note": "1"},
    "nodeSelector": {"pool": "a"},
    "tolerations": [{"key": "pool", "operator": "Exists"}],
    "disruptionBudget": {"maxUnavailable": "50%"},
}
SECRETS = ("apiKeys", "adminKeys", "clusterToken", "hubToken", "tls", "clusterTls")
EVERY_OPTION = {
    "image": {"pullSecrets": ["registry"]},
    "model": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}},
    "secrets": {name: {"name": name.lower()} for name in SECRETS},
    "router": PLACEMENT | {"service": {"type": "LoadBalancer"}},
    "worker": PLACEMENT | {"kind": "LeaderWorkerSet"},
    "networkPolicy": {"clients": [{"podSelector": {}}], "scrapers": [{"namespaceSelector": {}}]},
    "monitoring": {"serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}}},
}


def wait_for_pods(namespace, count):
    """A pod exists only if the server has admitted it."""
    wait_until(lambda: len(namespace.all("pods")) == count, f"there are {count} pods")


@pytest.mark.parametrize("example", sorted(EXAMPLES.iterdir()), ids=lambda path: path.stem)
def test_an_example_installs_and_upgrades(namespace, example):
    notes = namespace.deploy({}, "-f", example)
    assert f"demo-lockstep.{namespace.name}.svc:50051" in notes
    wait_for_pods(namespace, PODS_OF_EXAMPLE[example.stem])
    namespace.call("POST", "pods?dryRun=All&fieldValidation=Strict", namespace.test_pod())

    namespace.deploy({"image": {"version": "9.9.9"}, "worker": {"replicas": 3}}, "-f", example)

    def new_pods():
        images = [it["spec"]["containers"][0]["image"] for it in namespace.all("pods")]
        return sum(":9.9.9-" in image for image in images)

    assert {it["spec"]["replicas"] for it in namespace.all("statefulsets")} == {3}
    wait_until(new_pods, "a pod has the new image")


def test_a_leader_worker_set_with_every_option_installs_and_upgrades(namespace):
    example = ("-f", EXAMPLES / "two-nodes.yaml")
    namespace.deploy(EVERY_OPTION, *example)
    expand_leader_worker_sets(namespace)
    wait_for_pods(namespace, 3)
    namespace.call("POST", "pods?dryRun=All&fieldValidation=Strict", namespace.test_pod())
    # The autoscaler's count must outlast an upgrade.
    scaled = "leaderworkersets/demo-lockstep-group"
    namespace.call("PATCH", scaled, {"spec": {"replicas": 4}})

    namespace.deploy(EVERY_OPTION, *example, "--set", "image.version=9.9.9")

    spec = namespace.call("GET", scaled)["spec"]
    assert spec["replicas"] == 4
    (container,) = spec["leaderWorkerTemplate"]["workerTemplate"]["spec"]["containers"]
    assert container["image"] == "lockstep:9.9.9-cuda"


def test_releases_with_long_and_odd_names_share_a_namespace(namespace):
    for last in "ab":
        values = {"worker": {"podsPerGroup": 2, "replicas": 1}, "router": {"replicas": 1}}
        namespace.helm("install", f"7b.{'x' * 49}{last}", CHART, values=values)

    wait_for_pods(namespace, 6)


def test_the_server_refuses_unknown_fields_and_pods_that_are_not_restricted(namespace):
    with pytest.raises(HelmError, match="runAsNobody"):
        namespace.deploy({"securityContext": {"runAsNobody": True}})
    namespace.deploy({"securityContext": {"allowPrivilegeEscalation": True}})

    with pytest.raises(ApiError, match="violates PodSecurity"):
        namespace.call("POST", "pods", namespace.test_pod())
