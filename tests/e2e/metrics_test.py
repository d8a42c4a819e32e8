"""What Prometheus reads from `serve`."""

import os
import re
import subprocess

import pytest

from tests.support.cluster import HANG_GUARD, serve, wait_until
from tests.support.grpc_calls import ask, ids, refusal, start
from tests.support.http_clients import get, head, post, request, send
from tests.support.paths import ROOT
from tests.support.protos import text_model_pb2 as pb
from tests.support.scrape import scrape
from tests.support.text_models import endless_model, tiny_text_model

FINISHED = "lockstep_requests_finished_total"
REFUSED = "lockstep_requests_refused_total"
STEPS = "lockstep_step_duration_seconds"
COLLECTIVES = "lockstep_collective_duration_seconds"
MODEL = 'a "quoted" \\ name'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = endless_model(tmp_path_factory.mktemp("metrics"))
    limits = ["--max-running", 2, "--max-waiting", 1, "--max-request-bytes", 4096]
    with serve(*model, *limits, "--tp", 2, "--model-name", MODEL, "--vllm-metrics") as server:
        yield server


@pytest.fixture
def before(server):
    """A scrape once earlier tests' requests have left the workers."""
    await_value(server, "lockstep_worker_requests_running", 0)
    await_value(server, "vllm:num_requests_running", 0)
    wait_until(
        lambda: len(set(scrape(server).by(f"{STEPS}_count", "rank").values())) == 1,
        "both ranks have ended their last step",
    )
    return scrape(server)


def await_value(server, name, value):
    wait_until(lambda: scrape(server).total(name) == value, f"{name} is {value}")


def growth(before, after, name, label):
    """By the label's value, without those that stayed as they were."""
    old = before.by(name, label)
    return {key: new - old[key] for key, new in after.by(name, label).items() if new != old[key]}


def test_three_cancelled_and_two_finished_count_once_under_their_reasons(server, before):
    running = [start(server, prompt="a") for _ in range(2)]
    for stream in running:
        next(stream)
    queued = start(server, prompt="b")
    await_value(server, "vllm:num_requests_waiting", 1)
    busy = scrape(server)
    for name in ("lockstep_requests", "lockstep_worker_requests", "vllm:num_requests"):
        assert (busy.total(f"{name}_running"), busy.total(f"{name}_waiting")) == (2, 1)
    assert 0 < busy.total("vllm:kv_cache_usage_perc") < 1
    assert 0 < busy.total("lockstep_kv_cache_usage_ratio") < 1
    assert post(server, "/v1/completions", {"prompt": "c"}).status == 429

    for stream in (queued, *running):
        stream.cancel()
    await_value(server, "lockstep_worker_requests_running", 0)
    (first,) = ids(ask(server, prompt="a", options={"max_tokens": 1, "temperature": 0}))
    body = {"prompt": "a", "temperature": 0, "stop_token_ids": [first]}
    assert post(server, "/v1/completions", body).status == 200

    after = scrape(server)
    assert growth(before, after, FINISHED, "reason") == {"cancelled": 3, "length": 1, "stop": 1}
    vllm = growth(before, after, "vllm:request_success_total", "finished_reason")
    assert vllm == {"abort": 3, "length": 1, "stop": 1}
    assert growth(before, after, REFUSED, "reason") == {"overloaded": 1}
    assert after.total("lockstep_requests_running") == after.total("lockstep_requests_waiting") == 0
    assert after.by("lockstep_kv_cache_pages", "state")["held"] == 0


def test_the_counts_equal_what_the_client_was_told(server, before):
    body = {"prompt": list(range(100)), "max_tokens": 7}
    usages = [post(server, "/v1/completions", body).json()["usage"] for _ in range(2)]
    assert [usage["prompt_tokens_details"]["cached_tokens"] for usage in usages] == [0, 96]
    after = scrape(server)
    for value, names in {
        200: "lockstep_prompt_tokens_total lockstep_prefix_cache_queried_tokens_total "
        "vllm:prompt_tokens_total vllm:prefix_cache_queries_total vllm:request_prompt_tokens_sum",
        96: "lockstep_cached_prompt_tokens_total lockstep_prefix_cache_hit_tokens_total "
        "vllm:prefix_cache_hits_total",
        14: "lockstep_generated_tokens_total vllm:generation_tokens_total "
        "vllm:request_generation_tokens_sum",
        12: "lockstep_inter_token_latency_seconds_count vllm:inter_token_latency_seconds_count",
        2: "lockstep_time_to_first_token_seconds_count lockstep_request_duration_seconds_count "
        "vllm:time_to_first_token_seconds_count vllm:e2e_request_latency_seconds_count",
    }.items():
        for name in names.split():
            assert after.total(name) - before.total(name) == value, name
    phases = growth(before, after, "lockstep_step_tokens_total", "phase")
    assert phases == {"prefill": 104, "decode": 12}


def test_every_rank_times_its_steps_and_collectives(server, before):
    ask(server, prompt="a", options={"max_tokens": 5})
    wait_until(
        lambda: growth(before, scrape(server), f"{STEPS}_count", "rank") == {"0": 5, "1": 5},
        "both ranks have counted five steps",
    )
    after = scrape(server)
    assert after.by(f"{COLLECTIVES}_count", "rank") == after.by(f"{STEPS}_count", "rank")
    for rank in "01":
        labels = {"model": MODEL, "rank": rank}
        assert (
            0 < after.total(f"{COLLECTIVES}_sum", **labels) < after.total(f"{STEPS}_sum", **labels)
        )


def test_bad_requests_are_refused_once_and_add_no_series(server, before):
    assert post(server, "/v1/completions", {"prompt": "a", "model": "nonesuch"}).status == 404
    assert post(server, "/v1/completions", {"prompt": "a", "temperature": -1}).status == 400
    assert post(server, "/v1/completions", b"{").status == 400
    assert post(server, "/v1/completions", {"prompt": "a" * 5000}).status == 413
    refusal(ask, server, prompt="a", model="nonesuch")
    refusal(ask, server, prompt_ids=[1 << 30])
    batch = pb.BatchGenerateRequest(prompts=["a", "b"], options={"temperature": -1})
    refusal(server.text_model.BatchGenerate, batch)
    after = scrape(server)
    assert growth(before, after, REFUSED, "reason") == {"invalid": 8}
    assert growth(before, after, FINISHED, "reason") == {}
    assert [s.labels for s in after.samples] == [s.labels for s in before.samples]


def test_the_gateway_finds_the_size_of_the_cache(server, before):
    (config,) = before.matching("vllm:cache_config_info")
    assert config.labels == {"model_name": MODEL, "block_size": "32", "num_gpu_blocks": "31250"}
    assert (config.value, before.total("lockstep_kv_cache_pages")) == (1, 31250)


def test_promtool_objects_only_to_the_colons_of_vllm(server):
    reply = get(server, "/metrics")
    assert reply.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"

    def check(page):
        command = ["promtool", "check", "metrics"]
        done = subprocess.run(command, input=page, capture_output=True, timeout=HANG_GUARD)
        return done.returncode, (done.stdout + done.stderr).decode().splitlines()

    assert check(re.sub(rb"(?m)^.*vllm:.*\n", b"", reply.body)) == (0, [])
    _, complaints = check(reply.body)
    assert complaints
    assert all(re.fullmatch(r"vllm:\w+ .* should not contain ':'", line) for line in complaints)


def test_the_manual_lists_every_series_with_its_type_and_labels(server):
    manual = (ROOT / "docs/metrics.md").read_text()
    rows = re.findall(r"^\| `(\S+)` \| (counter|gauge|histogram) \|(.*?)\|", manual, re.MULTILINE)
    page = scrape(server)
    assert {name: kind for name, kind, _ in rows} == page.types
    for name, kind, labels in rows:
        samples = page.matching(f"{name}_count" if kind == "histogram" else name)
        live = {word for sample in samples for word in sample.labels}
        assert live - {"model", "model_name", "replica", "rank"} <= set(re.findall(r"\w+", labels))
    for label in ("reason", "state", "cause", "phase", "finished_reason"):
        for value in {s.labels[label] for s in page.samples if label in s.labels}:
            assert f"`{value}`" in manual


def test_a_scrape_needs_no_key_and_a_closed_model_leaves_no_series(tmp_path):
    env = os.environ | {"LOCKSTEP_API_KEY": "secret"}
    with serve(tiny_text_model(tmp_path), "--threads", 1, env=env) as server:
        assert post(server, "/v1/completions", {"prompt": "a"}).status == 401
        refusal(ask, server, prompt="a")
        page = scrape(server)
        assert page.total(REFUSED, reason="unauthenticated") == 2
        assert page.total("lockstep_ready") == 1
        assert page.total(FINISHED, model="tiny") == 0
        assert "vllm:" not in page.text
        assert send(server, request("/metrics", b"")).status == 405
        assert send(server, head("GET", "/metrics", "Content-Length: 1000")).status == 400

        key = [("authorization", "Bearer secret")]
        server.text_model.Close(pb.CloseRequest(), metadata=key, timeout=HANG_GUARD)
        wait_until(lambda: '"tiny"' not in scrape(server).text, "the model's series are gone")
        assert scrape(server).total("lockstep_ready") == 0
