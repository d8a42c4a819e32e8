"""`lockstep bench`, against Lockstep and against a server whose answers the test writes."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.cluster import serve
from tests.support.grpc_calls import metrics
from tests.support.lifecycle import run
from tests.support.text_models import tiny_text_model

SMALL = ("--requests", 6, "--prompt-tokens", 5, "--output-tokens", 7)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tiny_text_model(tmp_path_factory.mktemp("bench")), "--threads", 1) as server:
        yield server


def bench(*words, status=0):
    result = run("bench", "--json", *words)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


@contextmanager
def other_server(events, pause=0.0, code=200):
    """It sends `events` with CRLF, `pause` apart, and lists the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(code)
            self.end_headers()
            for event in events:
                time.sleep(pause)
                self.wfile.write(f": ping\r\ndata:{json.dumps(event)}\r\n\r\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        try:
            yield (
                ("--url", f"http://127.0.0.1:{http.server_port}/v1/", "--model-name", "m"),
                requests,
            )
        finally:
            http.shutdown()


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


@pytest.mark.parametrize("front", ["--grpc", "--url"])
@pytest.mark.parametrize("kind", [(), ("--chat",), ("--prompt-ids",)])
def test_it_counts_what_the_server_counts(server, front, kind):
    before = metrics(server)
    report = bench(front, server.address if front == "--grpc" else server.http_url, *SMALL, *kind)
    after = metrics(server)

    assert (report["model"], report["succeeded"], report["output_tokens"]) == ("tiny", 6, 42)
    assert report["output_tokens"] == after.generated_tokens - before.generated_tokens
    assert report["prompt_tokens"] == after.prompt_tokens - before.prompt_tokens
    first, whole = report["time_to_first_token_seconds"], report["end_to_end_seconds"]
    assert 0 < first["p50"] <= first["p99"] <= whole["max"] <= report["duration_seconds"]


def test_the_report_is_a_table_without_json(server):
    report = run("bench", "--grpc", server.address, *SMALL).stdout
    assert "6 succeeded and 0 failed" in report
    assert report.splitlines()[4].split() == ["milliseconds", "mean", "p50", "p90", "p99", "max"]


def test_it_times_only_events_with_tokens_and_shows_progress():
    events = [delta(role="assistant", content=""), delta(content="a"), delta(content="b")]
    with other_server([*events, delta("stop")], pause=0.3) as (flags, _):
        result = run("bench", "--json", *flags, "--chat", "--requests", 2)
    report = json.loads(result.stdout)
    assert (report["output_tokens"], report["counts_are_exact"]) == (4, False)
    assert report["time_to_first_token_seconds"]["p50"] >= 0.6
    assert "0 of 2 ended" in result.stderr


def test_a_wait_for_a_free_client_counts_when_there_is_a_rate():
    with other_server([delta("stop", content="a")], pause=0.05) as (flags, _):
        report = bench(*flags, "--requests", 5, "--concurrency", 1, "--rate", 1e6)
    assert report["time_to_first_token_seconds"]["max"] >= 0.249


def test_a_seed_fixes_the_prompts_which_share_only_their_prefix():
    with other_server([delta("stop")]) as (flags, requests):
        for _ in range(2):
            bench(*flags, "--requests", 4, "--seed", 3, "--shared-prefix-tokens", 9, "--allow-eos")
    prompts = [tuple(request["prompt"].split()) for request in requests]
    assert {len(prompt) for prompt in prompts} == {128}
    assert (len(prompts), len(set(prompts)), len({prompt[:9] for prompt in prompts})) == (8, 4, 1)
    assert "ignore_eos" not in requests[0]


@pytest.mark.parametrize(
    ("events", "how", "error"),
    [
        ([delta(content="a")], {}, "stopped before the answer's end"),
        ([{"error": {"message": "it broke"}}], {}, "it broke"),
        ([], {"code": 429}, "answered 429"),
        ([delta("stop")], {"pause": 1.5}, "--request-timeout passed"),
    ],
)
def test_failures_are_counted_and_fail_the_command(events, how, error):
    timeout = 0.1 if "pause" in how else 60
    with other_server(events, **how) as (flags, _):
        report = bench(*flags, "--requests", 2, "--request-timeout", timeout, status=1)
    [(message, count)] = report["errors"].items()
    assert (report["succeeded"], report["failed"], count) == (0, 2, 2)
    assert error in message


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (("--url", "localhost:1"), "must start with http://"),
        (("--rate", "nan"), "--rate is nan"),
        (("--concurrency", 0), "--concurrency is 0"),
        (("--chat", "--prompt-ids"), "cannot go with --prompt-ids"),
    ],
)
def test_bad_flags_are_refused(words, error):
    assert error in run("bench", *words).stderr
