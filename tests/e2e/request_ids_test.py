"""A request's id, from the client to the JSON logs of the router and the worker."""

import json
import re
from datetime import datetime

import grpc
import pytest

from tests.support.cluster import (
    HANG_GUARD,
    serve,
    wait_until,
)
from tests.support.http_clients import head, openai_client, request, send
from tests.support.protos import text_model_pb2 as pb
from tests.support.text_models import endless_model

PROMPT = "a private matter"
MADE_UP = r"[0-9a-f]{32}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = endless_model(tmp_path_factory.mktemp("ids"))
    logging = ["--log-format", "json", "--log-level", "debug"]
    with serve(*model, *logging) as server:
        yield server


def story(server, request_id, lines):
    """The first word of each of a request's `lines`, by process, once they are there."""

    def entries():
        log = map(json.loads, list(server.process.lines))
        return [entry for entry in log if entry.get("request_id") == request_id]

    wait_until(lambda: len(entries()) >= lines, f"{request_id} has {lines} lines")
    words = {}
    for entry in entries():
        assert list(entry) == ["time", "level", "process", "message", "request_id"]
        assert datetime.fromisoformat(entry["time"]).tzinfo is not None
        side = "worker" if "rank 0" in entry["process"] else entry["process"]
        words.setdefault(side, []).append(entry["message"].split()[0])
    assert PROMPT not in server.process.log
    return words


ANSWERED = {"serve": ["received", "finished"], "worker": ["queued", "finished"]}


@pytest.mark.parametrize("stream", [False, True])
def test_an_http_header_names_the_request_down_to_the_worker(server, stream):
    name = f'{stream}:"%s\\{{}}'
    answer = openai_client(server).chat.completions.with_raw_response.create(
        model="tiny",
        messages=[{"role": "user", "content": PROMPT}],
        max_tokens=2,
        stream=stream,
        extra_headers={"X-Request-ID": name},
    )
    assert answer.request_id == name
    assert list(answer.parse())
    assert story(server, name, 4) == ANSWERED


def test_grpc_metadata_names_a_stream_and_each_prompt_of_a_batch(server):
    how = {"metadata": [("x-request-id", "stream")], "timeout": HANG_GUARD}
    call = server.text_model.Generate(pb.GenerateRequest(prompt=PROMPT), **how)
    next(call)
    assert dict(call.initial_metadata())["x-request-id"] == "stream"
    call.cancel()
    assert story(server, "stream", 4) == ANSWERED | {"worker": ["queued", "stopped"]}

    batch = pb.BatchGenerateRequest(prompts=["a", "b"], options={"max_tokens": 1})
    _, call = server.text_model.BatchGenerate.with_call(batch, timeout=HANG_GUARD)
    name = dict(call.initial_metadata())["x-request-id"]
    assert re.fullmatch(MADE_UP, name)
    assert story(server, name, 8)["worker"] == ["queued", "queued", "finished", "finished"]


def test_an_id_that_is_missing_or_unfit_is_replaced(server):
    def answered(*offered):
        headers = [f"x-request-id: {name}" for name in offered]
        return send(server, head("GET", "/v1/models", *headers)).headers["x-request-id"]

    assert answered("x" * 128) == "x" * 128
    names = [answered(), *map(answered, ["", "x" * 129, "two words", "a\tb", "é"])]
    assert all(re.fullmatch(MADE_UP, name) for name in names)
    assert len(set(names)) == len(names)


def test_a_refusal_has_its_id_and_its_log_line_quotes_nothing(server):
    body = {"messages": [{"role": PROMPT, "content": PROMPT}]}
    reply = send(server, request("/v1/chat/completions", body, "x-request-id: http-role"))
    assert (reply.status, reply.headers["x-request-id"]) == (400, "http-role")

    how = {"metadata": [("x-request-id", "grpc-role")], "timeout": HANG_GUARD}
    call = server.text_model.Chat(pb.ChatRequest(**body), **how)
    assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert PROMPT in call.details()
    assert dict(call.initial_metadata())["x-request-id"] == "grpc-role"
    assert story(server, "grpc-role", 2) == {"serve": ["received", "refused:"]}
