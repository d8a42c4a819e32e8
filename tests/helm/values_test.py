"""What the chart makes of its values, with no cluster."""

import re

import pytest
import yaml

from tests.helm.chart import CHART, EXAMPLES, HelmError, helm, matches, of_kind, render
from tests.support.paths import ROOT

MONITORING = {
    "monitoring": {part: {"enabled": True} for part in ("serviceMonitor", "rules", "dashboard")}
}


def pod_templates(objects):
    sets = of_kind(objects, "Deployment") + of_kind(objects, "StatefulSet")
    return [it["spec"]["template"] for it in sets] + of_kind(objects, "Pod")


def component(pod):
    return pod["metadata"]["labels"]["app.kubernetes.io/component"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"workers": {}}, "workers"),
        ({"worker": {"tp": 2}}, "tp"),
        ({"worker": {"device": "tpu"}}, "device"),
        ({"worker": {"ranksPerPod": 0}}, "ranksPerPod"),
        ({"model": {"source": ""}}, "source"),
        ({"secrets": {"apiKeys": {"value": "hunter2"}}}, "value"),
        ({"router": {"service": {"httpPort": 70000}}}, "httpPort"),
        ({"worker": {"config": {"local-ranks": 2}}}, "local-ranks is set by the chart"),
        ({"router": {"config": {"drain_timeout": 900}}}, "drain_timeout is set by the chart"),
        ({"worker": {"podsPerGroup": 2, "autoscaling": {"enabled": True}}}, "LeaderWorkerSet"),
        ({"router": {"autoscaling": {"enabled": True, "minReplicas": 9}}}, "above maxReplicas"),
        ({"model": {"cache": {"volume": {"nfs": {}}, "claim": {"volumeName": "a"}}}}, "not both"),
        ({"serviceAccount": {"name": "a", "annotations": {"b": "c"}}}, "chart's own account"),
    ],
)
def test_bad_values_are_refused_by_name(values, message):
    with pytest.raises(HelmError, match=message):
        render(values)


@pytest.mark.parametrize(
    ("cause", "warning"),
    [
        ("networkPolicy.clients[0].ipBlock.cidr=10.0.0.0/8", "Prometheus cannot scrape"),
        ("worker.kind=LeaderWorkerSet", "ignores worker.minReadySeconds"),
    ],
)
def test_the_notes_warn_until_the_remedy_is_set(cause, warning):
    install = ("install", "demo", CHART, "--dry-run=client", "--set", cause)
    remedies = {
        "networkPolicy": {"scrapers": [{"namespaceSelector": {}}]},
        "worker": {"probes": {"readiness": {"initialDelaySeconds": 35}}},
    }

    assert warning in helm(*install)
    assert warning not in helm(*install, values=remedies)


def test_only_workers_get_gpus_and_shared_memory():
    router, *workers, _ = pod_templates(render({}, "-f", EXAMPLES / "two-nodes.yaml"))

    (container,) = router["spec"]["containers"]
    assert container["image"].endswith("-cpu")
    assert "nvidia.com/gpu" not in container["resources"]["limits"]
    assert len(workers) == 2
    for worker in workers:
        (container,) = worker["spec"]["containers"]
        assert container["image"].endswith("-cuda")
        assert container["resources"]["limits"]["nvidia.com/gpu"] == 8
        assert "--tp=16" in container["args"]
        volumes = {volume["name"]: volume for volume in worker["spec"]["volumes"]}
        mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
        assert volumes[mounts["/dev/shm"]]["emptyDir"] == {"medium": "Memory", "sizeLimit": "16Gi"}


def test_text_and_large_numbers_reach_the_config_as_they_are():
    name = 'a: "b" #c\n{{ d }}'
    objects = render({"model": {"name": name}, "worker": {"config": {"kv_cache_tokens": 20000000}}})

    worker = pod_templates(objects)[1]["metadata"]["annotations"]["lockstep/config"]
    assert yaml.safe_load(worker)["worker"]["model_name"] == name
    assert "kv_cache_tokens: 20000000\n" in worker


def test_formats_and_a_bare_off_reach_the_workers_as_words(tmp_path):
    values = tmp_path / "values.yaml"
    values.write_text("worker: {config: {quantize: int4, kv_cache_dtype: int8, speculate: off}}")

    worker = pod_templates(render({}, "-f", values))[1]["metadata"]["annotations"][
        "lockstep/config"
    ]
    expected = {"quantize": "int4", "kv_cache_dtype": "int8", "speculate": "off"}
    assert yaml.safe_load(worker)["worker"].items() >= expected.items()


def test_a_change_of_config_restarts_only_the_pods_that_read_it():
    before = pod_templates(render({}))
    after = pod_templates(render({"router": {"config": {"max_prompts": 4}}}))

    assert [component(a) for a, b in zip(before, after, strict=True) if a != b] == ["router"]


def test_pods_have_time_to_drain():
    values = {"router": {"preStopSeconds": 50, "drainSeconds": 400}, "worker": {"drainSeconds": 90}}
    router, worker, _ = pod_templates(render(values))

    assert router["spec"]["terminationGracePeriodSeconds"] > 450
    assert worker["spec"]["terminationGracePeriodSeconds"] > 90


def test_network_policies_let_in_only_those_who_must_call():
    def peers(name):
        return [{"podSelector": {"matchLabels": {"role": name}}}]

    policy = {"clients": peers("client"), "scrapers": peers("scraper")}
    objects = render({"networkPolicy": policy, "worker": {"podsPerGroup": 2}})
    pods = {component(pod): pod for pod in pod_templates(objects)}
    pods |= {name: {"metadata": {"labels": {"role": name}}} for name in ("client", "scraper")}
    pods["neighbour"] = pod_templates(render({}, release="other"))[0]

    def callers(target, port):
        return {
            name
            for spec in (it["spec"] for it in of_kind(objects, "NetworkPolicy"))
            if matches(spec["podSelector"]["matchLabels"], pods[target])
            for rule in spec["ingress"]
            if "ports" not in rule or {"port": port} in rule["ports"]
            for name, pod in pods.items()
            if "from" not in rule
            or any(matches(peer["podSelector"]["matchLabels"], pod) for peer in rule["from"])
        }

    assert callers("router", 50051) == {"client", "test"}
    assert callers("router", 8000) == {"client", "test", "scraper"}
    assert callers("worker", 50052) == {"router", "worker"}
    assert callers("worker", 8000) == {"scraper", "worker"}
    assert callers("worker", 40000) == {"worker"}


def test_every_router_and_worker_is_scraped_once():
    objects = render(MONITORING | {"worker": {"podsPerGroup": 2}})

    scraped = [
        component(pod)
        for monitor in of_kind(objects, "ServiceMonitor")
        for service in of_kind(objects, "Service")
        if matches(monitor["spec"]["selector"]["matchLabels"], service)
        for port in service["spec"]["ports"]
        if port["name"] == monitor["spec"]["endpoints"][0]["port"]
        for pod in pod_templates(objects)
        if matches(service["spec"]["selector"], pod)
    ]
    assert scraped == ["router", "worker", "worker"]


def test_the_packaged_chart_holds_the_rules_and_the_dashboard(tmp_path):
    helm("lint", "--strict", CHART)
    helm("package", CHART, "--destination", tmp_path)
    (package,) = tmp_path.glob("*.tgz")
    objects = render(MONITORING, chart=package)

    (rules,) = of_kind(objects, "PrometheusRule")
    assert rules["spec"] == yaml.safe_load((ROOT / "deploy/prometheus/alerts.yaml").read_text())
    dashboard = {"lockstep.json": (ROOT / "deploy/grafana/dashboard.json").read_text()}
    assert dashboard in [it["data"] for it in of_kind(objects, "ConfigMap")]


def test_the_chart_names_this_version_of_the_program():
    version = re.search(r"project\(Lockstep VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version[1]
