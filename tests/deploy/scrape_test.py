"""A real Prometheus watches the cluster of compose.yaml, run as processes on loopback.

The cluster is under load, and loses one of its two replicas.
"""

import json
import math
import os
import re
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
import yaml

from tests.deploy.files import DEPLOY, alerts, dashboard, read_yaml, rules
from tests.support.cluster import ANY_PORT, HANG_GUARD, Process, router, wait_until
from tests.support.http_clients import Connection, events_of, post, request
from tests.support.text_models import tiny_text_model

CONFIG = DEPLOY / "config/cluster.yaml"
SCRAPE_MS = 200
CONTEXT = 1_000_000
PROMPT = "Long enough to fill a page of the prefix cache. " * 2
# True of the replica with the endless stream: no other request is that long.
BUSY = f'lockstep_kv_cache_pages{{state="held"}} > {len(PROMPT) // 32 + 2}'
# What Grafana would fill in.
VARIABLES = {"$namespace": ".*", "$model": "tiny", "$__rate_interval": "5m", "$__range": "30m"}
SELECTOR = re.compile(r"\blockstep[_:][\w:]+(?:\{[^}]*\})?")


class Prometheus:
    def __init__(self, address):
        self._url = f"http://{address}/api/v1"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(self, path, **parameters):
        url = f"{self._url}/{path}?{urlencode(parameters)}"
        with self._opener.open(url, timeout=HANG_GUARD) as response:
            return json.load(response)["data"]

    def is_ready(self):
        try:
            self.get("query", query="1")
        except urllib.error.URLError:
            return False
        return True

    def query(self, expression):
        """Each sample's labels and value. A NaN draws nothing, so it is left out."""
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        found = self.get("query", query=expression)["result"]
        samples = [(sample["metric"], float(sample["value"][1])) for sample in found]
        return [(labels, value) for labels, value in samples if math.isfinite(value)]

    def wait_for(self, expression):
        wait_until(lambda: self.query(expression) or time.sleep(0.1), expression)


@contextmanager
def run_prometheus(folder, targets):
    config = read_yaml("prometheus/prometheus.yaml")
    config["global"] = dict.fromkeys(config["global"], f"{SCRAPE_MS}ms")
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"] = [{"job_name": "any", "static_configs": [{"targets": targets}]}]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=samples", "--log.level=warn"]
    process = psutil.Popen(["prometheus", f"--web.listen-address={ANY_PORT}", *flags], cwd=folder)

    def listeners():
        assert process.poll() is None, "Prometheus has ended"
        return [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]

    try:
        wait_until(listeners, "Prometheus listens")
        prometheus = Prometheus("{}:{}".format(*listeners()[0]))
        wait_until(prometheus.is_ready, "Prometheus is ready")
        yield prometheus
    finally:
        process.kill()
        process.wait()


def http_address(worker):
    return worker.wait_for(r"probes and metrics are at http://([\d.:]+)")[1]


def complete(server):
    assert post(server, "/v1/completions", {"prompt": PROMPT, "max_tokens": 4}).status == 200


@contextmanager
def endless_stream(server):
    body = {"prompt": PROMPT, "stream": True, "max_tokens": CONTEXT // 2}
    with (
        Connection(server) as connection,
        connection.send(request("/v1/completions", body)).begin_reply() as reply,
    ):
        next(events_of(reply))
        yield


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scrape")
    model = tiny_text_model(folder, max_position_embeddings=CONTEXT)
    env = os.environ | {"LOCKSTEP_CLUSTER_TOKEN": "0123456789abcdef" * 4}
    shared = ["--config", CONFIG, "--log-format", "text"]
    worker = ["worker", *shared, "--model", model, "--kv-cache-tokens", CONTEXT]
    worker += ["--listen", ANY_PORT, "--http", ANY_PORT]
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(Process(*worker, "--replica", name, env=env)) for name in "ab"
        }
        leaders = [process.address() for process in workers.values()]
        server = stack.enter_context(router(leaders, *shared, env=env))
        targets = [urlsplit(server.http_url).netloc, *map(http_address, workers.values())]
        prometheus = stack.enter_context(run_prometheus(folder, targets))
        # A rate needs a sample from before the load.
        prometheus.wait_for('lockstep_replicas{state="live"} == 2')
        prometheus.wait_for("count(lockstep_step_duration_seconds_count) == 4")

        for _ in range(3):
            complete(server)
        with endless_stream(server):
            prometheus.wait_for(BUSY)
            ((busy, _),) = prometheus.query(BUSY)
            psutil.Process(workers[busy["replica"]].popen.pid).children()[-1].kill()
            prometheus.wait_for("lockstep_failover_pause_seconds_count > 0")
            prometheus.wait_for("up == 0")
        prometheus.wait_for('lockstep_requests_finished_total{reason="cancelled"} == 1')
        yield prometheus


def test_every_query_of_the_dashboard_has_data(prometheus):
    queries = [t["expr"] for panel in dashboard()["panels"] for t in panel.get("targets", [])]
    assert len(queries) > 30
    assert [query for query in queries if not prometheus.query(query)] == []


def test_every_legend_tells_its_lines_apart(prometheus):
    for panel in dashboard()["panels"]:
        legends = [
            re.sub(r"{{(\w+)}}", lambda name, of=labels: of.get(name[1], ""), t["legendFormat"])
            for t in panel.get("targets", [])
            for labels, _ in prometheus.query(t["expr"])
        ]
        assert len(set(legends)) == len(legends), panel["title"]


def test_every_series_that_a_rule_or_a_variable_reads_has_data(prometheus):
    expressions = [rule["expr"] for rule in rules()]
    expressions += [variable["query"] for variable in dashboard()["templating"]["list"]]
    selectors = {selector for text in expressions for selector in SELECTOR.findall(text)}
    assert len(selectors) > 15
    assert [selector for selector in selectors if not prometheus.query(selector)] == []


def test_the_alerts_see_a_lost_replica_and_no_lost_request(prometheus):
    groups = prometheus.get("rules")["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
    # The other groups depend on how fast this machine is.
    (availability,) = (group for group in groups if group["name"] == "lockstep-availability")
    names = [rule["name"] for rule in availability["rules"]]
    true_now = {name for name in names if prometheus.query(alerts()[name])}
    assert true_now == {"LockstepReplicaDown", "LockstepFewerReplicas", "LockstepTargetDown"}
