"""The gRPC front's limits: what is at one passes, and what is past it is refused by name."""

import socket
import struct
import threading
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from tests.support.cluster import HANG_GUARD, is_serving, router, serve, wait_until
from tests.support.grpc_calls import ask, await_open_requests, metrics, reconnect, refusal, start
from tests.support.protos import backend_pb2
from tests.support.protos import text_model_pb2 as pb
from tests.support.puppet import puppet_worker
from tests.support.text_models import tiny_text_model

Code = grpc.StatusCode
LIMITS = {
    "--max-request-bytes": 200_000,
    "--max-prompts": 3,
    "--max-stop-strings": 2,
    "--max-stop-string-bytes": 4,
    "--max-json-depth": 5,
    "--max-open-requests": 4,
}
# What an HTTP/2 client opens with: the preface, and empty settings.
GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


@pytest.fixture(scope="module")
def puppet():
    with puppet_worker() as puppet:
        yield puppet


@pytest.fixture(scope="module")
def server(puppet):
    with router([puppet.address], *(word for pair in LIMITS.items() for word in pair)) as server:
        yield server


def tokenize(server, **fields):
    return server.text_model.Tokenize(pb.TokenizeRequest(**fields))


def batch(server, **fields):
    return server.text_model.BatchGenerate(pb.BatchGenerateRequest(**fields))


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


CALLS_OF_SIZE = {
    "texts": ("--max-prompts", lambda s, n: batch(s, prompts=["a"] * n)),
    "ids": ("--max-prompts", lambda s, n: batch(s, prompt_ids=[{"ids": [1]}] * n)),
    "classify": (
        "--max-prompts",
        lambda s, n: list(s.text_model.Classify(pb.ClassifyRequest(prompts=["a"] * n))),
    ),
    "stop strings": (
        "--max-stop-strings",
        lambda s, n: ask(s, prompt="a", options={"stop_strings": ["x"] * n}),
    ),
    "stop bytes": (
        "--max-stop-string-bytes",
        lambda s, n: ask(s, prompt="a", options={"stop_strings": ["x" * n]}),
    ),
    "depth": (
        "--max-json-depth",
        lambda s, n: tokenize(s, messages=[{"role": "user"}], template_kwargs_json=nested(n)),
    ),
}


@pytest.mark.parametrize(("flag", "call"), CALLS_OF_SIZE.values(), ids=CALLS_OF_SIZE)
def test_a_request_past_a_limit_reaches_no_worker(server, puppet, flag, call):
    puppet.say("a")
    # A call that has just ended may hold its share of --max-open-requests a moment longer.
    wait_until(lambda: passes(call, server, LIMITS[flag]), "the call at the limit passes")
    seen = len(puppet.requests)
    code, details = refusal(call, server, LIMITS[flag] + 1)
    assert (code, len(puppet.requests)) == (Code.RESOURCE_EXHAUSTED, seen)
    assert flag in details


def passes(call, *args, **fields):
    """False if the server is full."""
    try:
        call(*args, **fields)
    except grpc.RpcError as error:
        if "--max-open-requests" not in error.details():
            raise
        return False
    return True


def test_request_bytes(server):
    def info(size):
        request = pb.InfoRequest(model="x" * (size - 4))
        assert request.ByteSize() == size
        return refusal(server.text_model.Info, request)[0]

    assert info(200_000) == Code.NOT_FOUND
    assert info(200_001) == Code.RESOURCE_EXHAUSTED


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_request_is_inflated_only_up_to_the_limit(server, compression):
    def send(size):
        return server.text_model.Tokenize(
            pb.TokenizeRequest(prompt="a" * size), compression=compression
        )

    assert send(70_000) == tokenize(server, prompt="a" * 70_000)
    code, details = refusal(send, 200_000)
    assert (code, "inflates" in details) == (Code.RESOURCE_EXHAUSTED, True)


@pytest.mark.parametrize(
    ("request_bytes", "code", "fragment"),
    [
        (b"\x22\x00" * 65_537, Code.INVALID_ARGUMENT, "65537 tools"),
        (
            pb.ChatRequest(messages=[{"tool_calls": [{}] * 33_000}] * 2).SerializeToString(),
            Code.INVALID_ARGUMENT,
            "65537 tool_calls",
        ),
        (
            pb.ChatRequest(
                options={"logit_bias": dict.fromkeys(range(16_385), 0)}
            ).SerializeToString(),
            Code.RESOURCE_EXHAUSTED,
            "16384",
        ),
        (b"\x7a\x00" * 65_537, Code.INVALID_ARGUMENT, "unknown fields"),
        (b"\x10\x00" * 65_537, Code.INVALID_ARGUMENT, "unknown fields"),
        (b"\x7a\x00", Code.INVALID_ARGUMENT, "messages is empty"),
        (b"\x0a\x01\xff", Code.UNIMPLEMENTED, "UTF-8"),
        (b"\x12\x7f\x0a", Code.UNIMPLEMENTED, "no valid lockstep.v1."),
        (b"\x1f\x8bnot gzip at all", Code.INVALID_ARGUMENT, "compression"),
    ],
    ids=[
        "tools",
        "calls",
        "biases",
        "unknown",
        "wrong form",
        "one unknown",
        "not text",
        "cut",
        "gzip",
    ],
)
def test_lists_are_counted_in_the_bytes(server, request_bytes, code, fragment):
    actual, details = refusal(
        list, server.channel.unary_stream("/lockstep.v1.TextModel/Chat")(request_bytes)
    )
    assert actual == code
    assert fragment in details


def test_each_prompt_and_each_call_that_works_counts_as_an_open_request(puppet):
    puppet.say("", end=False)
    with router([puppet.address], "--max-open-requests", 3) as server:
        stream = start(server, prompt="a")
        pair = server.text_model.BatchGenerate.future(pb.BatchGenerateRequest(prompts=["a", "b"]))
        await_open_requests(server, 3)
        stub = server.text_model
        for call in (
            lambda: ask(server, prompt="a"),
            lambda: ask(server, messages=[{"role": "user"}]),
            lambda: batch(server, prompts=["a"]),
            lambda: list(stub.Classify(pb.ClassifyRequest(prompts=["a"]))),
            lambda: list(stub.InspectAttention(pb.InspectAttentionRequest(prompt="a"))),
            lambda: tokenize(server, prompt="a"),
            lambda: stub.Detokenize(pb.DetokenizeRequest(ids=[1])),
        ):
            code, details = refusal(call)
            assert (code, "--max-open-requests" in details) == (Code.RESOURCE_EXHAUSTED, True)
        assert stub.Info(pb.InfoRequest()).model == "puppet"
        assert server.backend.ListModels(backend_pb2.ListModelsRequest()).models

        puppet.say("Hi")
        pair.cancel()
        wait_until(lambda: passes(batch, server, prompts=["a", "b"]), "there is room for two")
        assert not passes(batch, server, prompts=["a", "b", "c"])
        stream.cancel()


def test_logits_hold_the_bulk_budget_until_the_client_has_them(tmp_path):
    request = pb.ClassifyRequest(prompt_ids=[{"ids": [1]}] * 400, options={"logits": True})
    flags = ("--threads", 1, "--max-bulk-bytes", 400 * 331 * 4)
    with (
        serve(tiny_text_model(tmp_path), *flags) as server,
        reconnect(server, small_window=True) as slow,
    ):
        unread = slow.text_model.Classify(request)
        next(unread)
        code, details = refusal(list, server.text_model.Classify(request))
        assert (code, "--max-bulk-bytes" in details) == (Code.RESOURCE_EXHAUSTED, True)
        assert len(list(unread)) == 399
        assert len(list(server.text_model.Classify(request))) == 400


def dial(server, greeting=b""):
    host, port = server.address.rsplit(":", 1)
    connection = socket.create_connection((host, int(port)), HANG_GUARD)
    connection.sendall(greeting)
    return connection


def read_until_closed(connection):
    with connection:
        while connection.recv(4096):
            pass


@contextmanager
def silent_calls(server, paths, **how):
    """Calls that send their headers and nothing more."""
    over = threading.Event()
    calls = [
        server.channel.stream_stream(path)(iter(over.wait, True), timeout=HANG_GUARD, **how)
        for path in paths
    ]
    try:
        yield calls
    finally:
        for call in calls:
            call.cancel()
        over.set()


def test_a_call_shows_its_key_first_and_then_has_a_while_for_its_request(puppet):
    paths = [
        f"/{service.full_name}/{method.name}"
        for file in (pb, backend_pb2)
        for service in file.DESCRIPTOR.services_by_name.values()
        for method in service.methods
    ]
    key = [("authorization", "Bearer key")]
    env = {"LOCKSTEP_API_KEY": "key"}
    with router([puppet.address], "--idle-timeout", 1, env=env) as server:
        with silent_calls(server, paths) as calls:
            assert {call.code() for call in calls} == {Code.UNAUTHENTICATED}

        puppet.say("a", end=False)
        stream = server.text_model.Generate(pb.GenerateRequest(prompt="a"), metadata=key)
        next(stream)
        with silent_calls(server, paths, metadata=key) as calls:
            assert {(call.code(), "--idle-timeout" in call.details()) for call in calls} == {
                (Code.DEADLINE_EXCEEDED, True)
            }
        assert stream.cancel(), "the timeout has ended a call that waits for the model"

        empty = server.channel.stream_unary("/lockstep.v1.TextModel/Info")
        assert refusal(empty, iter([]), metadata=key)[0] == Code.INTERNAL


def test_reflection_holds_few_threads_and_none_that_others_need(server):
    path = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    with silent_calls(server, [path] * 70) as calls:
        wait_until(lambda: sum(call.done() for call in calls) == 70 - 64, "the rest are refused")
        assert {call.code() for call in calls if call.done()} == {Code.RESOURCE_EXHAUSTED}
        assert is_serving(server.channel)
        assert tokenize(server, prompt="a").ids


def test_a_connection_has_room_for_more_streams_than_there_are_open_requests(server):
    max_concurrent_streams = 3
    with dial(server, GREETING) as connection, connection.makefile("rb") as frames:
        length = int.from_bytes(frames.read(9)[:3], "big")
        settings = dict(struct.iter_unpack(">HI", frames.read(length)))
    assert settings.get(max_concurrent_streams) == LIMITS["--max-open-requests"] + 16_384


def test_connections(puppet):
    with router([puppet.address], "--max-connections", 2) as server, ExitStack() as stack:
        metrics(server)
        second = stack.enter_context(dial(server, GREETING))
        assert second.recv(1)
        with dial(server) as third:
            assert third.recv(1) == b""
        server.process.wait_for("--max-connections")
        metrics(server)

        second.close()
        late = stack.enter_context(reconnect(server))
        assert late.text_model.Info(pb.InfoRequest(), wait_for_ready=True, timeout=HANG_GUARD).model


@pytest.mark.parametrize(
    ("flags", "greeting"),
    [
        (("--header-timeout", 0.1, "--idle-timeout", 1000), GREETING[:10]),
        (("--header-timeout", 1000, "--idle-timeout", 0.1), GREETING),
    ],
    ids=["header", "idle"],
)
def test_a_timeout_closes_a_silent_connection(puppet, flags, greeting):
    with router([puppet.address], *flags) as server:
        connection = dial(server, greeting)
        # Before gRPC's own timeouts, the shortest of which is 2 minutes.
        connection.settimeout(60)
        read_until_closed(connection)
