"""HTTP itself, through raw sockets: framing, limits, timeouts and probes."""

import itertools
import json
import os
import re
import select
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import openai
import psutil
import pytest

from tests.support.cluster import ANY_PORT, HANG_GUARD, Process, router, wait_until
from tests.support.grpc_calls import await_open_requests, metrics
from tests.support.http_clients import (
    CHAT,
    HELLO,
    HI,
    TEXT,
    Connection,
    events_of,
    get,
    head,
    openai_client,
    post,
    request,
    send,
)
from tests.support.paths import IS_SANITIZED
from tests.support.puppet import puppet_worker

MAX_BYTES = 100_000
LIMITS = {
    "--max-request-bytes": MAX_BYTES,
    "--max-json-depth": 8,
    "--max-prompts": 6,
    "--max-choices": 4,
    "--max-stop-strings": 2,
    "--max-open-requests": 6,
}


@pytest.fixture(scope="module")
def shared_puppet():
    with puppet_worker() as puppet:
        yield puppet


@pytest.fixture
def puppet(shared_puppet):
    shared_puppet.say("Hello")
    return shared_puppet


@pytest.fixture(scope="module")
def shared_server(shared_puppet):
    with router([shared_puppet.address], *itertools.chain(*LIMITS.items())) as server:
        yield server


@pytest.fixture
def server(shared_server, puppet):
    return shared_server


@contextmanager
def own_server(*flags, **how):
    with puppet_worker() as puppet, router([puppet.address], *flags, **how) as server:
        puppet.say("Hello")
        yield server, puppet


def text_of(reply):
    assert reply.status == 200, reply.body
    return reply.json()["choices"][0]["text"]


def padded(size):
    """A good request's body of `size` bytes."""
    return json.dumps(HI).encode().ljust(size)


def chunked(*pieces):
    body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (*pieces, b""))
    return head("POST", TEXT, "Transfer-Encoding: chunked") + body


def test_one_connection_serves_every_kind_of_answer(server):
    with Connection(server) as connection:
        assert text_of(connection.send(request(TEXT, HI)).reply()) == "Hello"
        assert (
            connection.send(request(TEXT, HI | {"stream": True})).reply().events()[-1] == "[DONE]"
        )
        assert connection.send(request(TEXT, {})).reply().status == 400
        headers = connection.send(head("HEAD", "/v1/models")).reply("HEAD").headers
        body = connection.send(b"\r\n" + head("GET", "/v1/models")).reply().body
        assert int(headers["Content-Length"]) == len(body) > 0
        assert text_of(connection.send(chunked(b'{"prompt"', b': "Hi"}')).reply()) == "Hello"
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in chunked(padded(20)):
            connection.send(bytes([byte]))
        assert text_of(connection.reply()) == "Hello"


def test_pipelined_requests_are_answered_in_turn(server):
    requests = request(TEXT, HI) + head("GET", "/none") + request(TEXT, {}, "Connection: close")
    with Connection(server) as connection:
        answers = connection.send(requests).read_to_end()
    assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"200", b"404", b"400"]


def test_an_http_1_0_stream_has_no_chunks(server):
    reply = send(server, request(TEXT, HI | {"stream": True}, version="1.0"))
    assert (reply.headers["Transfer-Encoding"], reply.events()[-1]) == (None, "[DONE]")


def test_expect_continue_is_answered_before_the_body(server):
    with Connection(server) as connection:
        connection.send(head("POST", TEXT, "Expect: 100-continue", "Content-Length: 20"))
        assert connection.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        assert text_of(connection.send(padded(20)).reply()) == "Hello"
        connection.send(head("POST", TEXT, "Expect: 100-continue", "Content-Length: 9999999"))
        assert connection.read_to_end().startswith(b"HTTP/1.1 413 ")


@pytest.mark.parametrize(
    ("data", "status", "words"),
    [
        (head("GET", "/v1/embeddings"), 404, "/v1/embeddings"),
        (head("GET", "/%ff%0d%0aX:%"), 404, "/\ufffd\r\nX:%"),
        (head("GET", CHAT), 405, "takes POST"),
        (request("/v1/models", {}), 405, "takes GET"),
        (b"Hello there\r\n\r\n", 400, "not a valid HTTP"),
        (head("POST", TEXT, "Content-Length: -1"), 400, "Content-Length"),
        (head("POST", TEXT, "Content-Length: 1", "Transfer-Encoding: chunked"), 400, "Encoding"),
        (head("POST", TEXT, "Transfer-Encoding: gzip"), 400, "Transfer-Encoding"),
        (request(TEXT, HI, "Content-Encoding: gzip"), 400, "Content-Encoding"),
        (chunked()[:-5] + b"1;" + b"x" * 50_000, 400, "size line"),
        (head("GET", "/healthz", "Cookie: " + "x" * 50_000), 431, "headers"),
        (head("GET", "/healthz", *["Cookie: " + "x" * 500] * 100), 431, "headers"),
        (head("POST", TEXT, f"Content-Length: {MAX_BYTES + 1}"), 413, "--max-request-bytes"),
        # This client sends it all before it reads, and must still get the answer.
        (request(TEXT, padded(20 << 20)), 413, "--max-request-bytes"),
        (chunked(padded(MAX_BYTES), b" "), 413, "--max-request-bytes"),
        (request(TEXT, b'{"metadata":' + b"[" * 8 + b"]" * 8 + b"}"), 413, "--max-json-depth"),
        (request(TEXT, {"prompt": ["a"] * 7}), 413, "--max-prompts"),
        (request(TEXT, {"prompt": ["a"] * 2, "n": 4}), 413, "--max-prompts"),
        (request(TEXT, HI | {"n": 5}), 413, "--max-choices"),
        (request(TEXT, HI | {"stop": ["a", "b", "c"]}), 413, "--max-stop-strings"),
        (request(TEXT, HI, "Origin: https://example.test"), 403, "https://example.test"),
        (request(CHAT, HI, "Origin: http://test:81"), 403, "Origin"),
        (request("/tokenize", HI, "Origin: null"), 403, "Origin"),
        (request("http://other" + TEXT, HI, "Origin: http://test"), 403, "Origin"),
        (head("GET", "http://test?/v1/models"), 404, "no route /;"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_refusals_have_their_status_and_openais_shape(server, puppet, data, status, words):
    submitted = len(puppet.requests)
    reply = send(server, data)
    assert reply.status == status
    assert words in reply.error["message"]
    assert (reply.headers["Allow"] is not None) == (status == 405)
    assert len(puppet.requests) == submitted


def test_a_target_may_be_a_whole_url(server):
    for site in (server.http_url, "HTTPS://[::1]:1"):
        assert get(server, f"{site}/v1/models?a=/b").json() == get(server, "/v1/models").json()
        assert text_of(post(server, site + TEXT, HI)) == "Hello"


def test_an_origin_passes_if_it_is_our_own_or_an_apps_or_there_is_a_key(server):
    for origin in ("http://test", "https://TEST", "vscode-webview://abc"):
        assert text_of(send(server, request(TEXT, HI, f"Origin: {origin}"))) == "Hello"
    with own_server(env=os.environ | {"LOCKSTEP_API_KEY": "k"}) as (keyed, _):
        assert send(keyed, request(TEXT, HI, "Origin: null")).status == 401
        assert (
            send(keyed, request(TEXT, HI, "Origin: null", "Authorization: Bearer k")).status == 200
        )


def test_the_wildcard_address_serves_ipv6_too():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    with own_server(http="0.0.0.0:0") as (server, _):
        for host in ("127.0.0.1", "::1"):
            with socket.create_connection((host, urlsplit(server.http_url).port)) as client:
                client.sendall(head("GET", "/healthz"))
                assert client.recv(100).startswith(b"HTTP/1.1 200")


def test_a_unix_socket_is_refused(tmp_path):
    flags = ("--workers", f"unix:{tmp_path}/absent", "--grpc", ANY_PORT)
    with Process("router", *flags, http=f"unix:{tmp_path}/http") as process:
        assert process.wait() == 1
        assert "HTTP takes HOST:PORT" in process.log


def test_a_quiet_connection_is_probed_in_case_its_client_has_vanished(server):
    with Connection(server) as connection:
        ends = (connection.socket.getpeername(), connection.socket.getsockname())
        ports = [f"{port:04X}" for _, port in ends]
        # In the kernel's table, the server's end has timer 2, which is that of keepalive.
        row = rf":{ports[0]} \w+:{ports[1]} 01 \S+ 02:"
        assert connection.send(head("GET", "/healthz")).reply().status == 200
        wait_until(lambda: re.search(row, Path("/proc/net/tcp").read_text()), "keepalive is on")


def test_a_request_at_every_limit_is_served(server):
    fields = {"prompt": ["a"] * 3, "n": 2, "stop": ["x", "y"], "metadata": [[[[[[[]]]]]]]}
    assert text_of(post(server, TEXT, json.dumps(fields).encode().ljust(MAX_BYTES))) == "Hello"


def test_a_full_server_says_429_until_a_client_leaves(server, puppet):
    puppet.say("", end=False)
    with Connection(server) as holder:
        holder.send(request(TEXT, {"prompt": ["a"] * 3, "n": 2}))
        await_open_requests(server, 6)
        for path in (TEXT, "/tokenize"):
            reply = post(server, path, HI)
            assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
            assert "--max-open-requests" in reply.error["message"]
    await_open_requests(server, 0)
    puppet.say("Hello")
    assert text_of(post(server, TEXT, HI)) == "Hello"


def test_more_choices_than_may_be_open_can_never_fit():
    with own_server("--max-open-requests", 3) as (server, _):
        reply = post(server, TEXT, HI | {"n": 4})
        assert reply.status == 413
        assert "--max-open-requests" in reply.error["message"]


def test_unfinished_bodies_hold_bounded_memory_and_spare_small_requests(server):
    almost = request(TEXT, padded(MAX_BYTES))[:-1]
    with ExitStack() as stack:
        stalled = [stack.enter_context(Connection(server)).send(almost) for _ in range(24)]
        refused, _, _ = select.select([one.socket for one in stalled], [], [], HANG_GUARD)
        reply = next(one for one in stalled if one.socket in refused).reply()
        assert reply.status == 429
        assert "bodies" in reply.error["message"]
        assert text_of(post(server, TEXT, HI)) == "Hello"
    wait_until(lambda: post(server, TEXT, padded(MAX_BYTES)).status == 200, "the memory is free")
    assert all(post(server, TEXT, padded(MAX_BYTES)).status == 200 for _ in range(24))


def test_connections_past_the_limit_get_429_but_probes_pass():
    with own_server("--max-connections", 2) as (server, _):
        with Connection(server) as first, Connection(server):
            reply = post(server, TEXT, HI)
            assert (reply.status, reply.headers["Connection"]) == (429, "close")
            assert "--max-connections" in reply.error["message"]
            assert get(server, "/healthz").status == 200
            assert text_of(first.send(request(TEXT, HI)).reply()) == "Hello"
        wait_until(lambda: post(server, TEXT, HI).status == 200, "there is room again")


@pytest.mark.skipif(IS_SANITIZED, reason="UBSan needs descriptors to check a virtual call")
def test_accepting_goes_on_after_descriptors_ran_out():
    with own_server() as (server, _):
        process = psutil.Process(server.process.popen.pid)
        most = process.num_fds() + 3
        process.rlimit(psutil.RLIMIT_NOFILE, (most, most))
        with ExitStack() as stack:
            for _ in range(20):
                stack.enter_context(Connection(server))
            server.process.wait_for("Too many open files")
        assert text_of(post(server, TEXT, HI)) == "Hello"


def test_timeouts_end_stalled_clients_but_not_one_that_waits_for_the_model():
    with ExitStack() as stack:
        server, puppet = stack.enter_context(own_server("--header-timeout=.5", "--idle-timeout=.5"))

        def connect(data):
            return stack.enter_context(Connection(server)).send(data)

        puppet.say("H", end=False)
        waiting = connect(request(TEXT, HI))
        streaming = connect(request(TEXT, HI | {"stream": True}))
        assert next(events_of(stack.enter_context(streaming.begin_reply())))
        await_open_requests(server, 2)

        silent = connect(b"")
        half_a_head = connect(b"POST /v1/comp")
        half_a_body = connect(request(TEXT, HI)[:-1])
        idle = connect(head("GET", "/healthz"))
        assert idle.reply().status == 200
        trickling = connect(b"GET /healthz HTTP/1.1\r\nX: ")
        while not select.select([trickling.socket], [], [], 0.05)[0]:
            trickling.send(b"x")
        slow_body = connect(head("POST", TEXT, "Content-Length: 100"))
        while not select.select([slow_body.socket], [], [], 0.05)[0]:
            slow_body.send(b" ")

        assert silent.read_to_end() == idle.read_to_end() == b""
        for connection, flag in [
            (half_a_head, "head"),
            (trickling, "head"),
            (half_a_body, "idle"),
            (slow_body, "idle"),
        ]:
            reply = connection.reply()
            assert reply.status == 408
            assert f"--{flag}" in reply.error["message"]
        assert metrics(server).open_requests == 2
        assert select.select([waiting.socket], [], [], 0)[0] == []


def test_a_lost_worker_is_an_error_event_and_then_503():
    with ExitStack() as puppet_life:
        puppet = puppet_life.enter_context(puppet_worker())
        puppet.say("H", end=False)
        flags = ("--failover-timeout", 0)
        with router([puppet.address], *flags) as server, openai_client(server) as client:
            assert [get(server, path).status for path in ("/readyz", "/health")] == [200, 200]
            stream = client.chat.completions.create(model="puppet", messages=HELLO, stream=True)
            assert next(stream).choices[0].delta.content == "H"
            puppet_life.close()
            with pytest.raises(openai.APIError) as failure:
                next(stream)
            assert (failure.value.type, failure.value.code) == ("server_error", "unavailable")
            wait_until(lambda: get(server, "/readyz").status == 503, "it is not ready")
            assert get(server, "/healthz").status == 200
            assert post(server, TEXT, HI | {"stream": True}).status == 503


def test_stopping_tells_the_calls_that_outlast_the_drain():
    with own_server("--drain-timeout", 0.1) as (server, puppet), ExitStack() as stack:
        puppet.say("H", end=False)
        waiting, streaming, _idle = (stack.enter_context(Connection(server)) for _ in range(3))
        waiting.send(request(TEXT, HI))
        response = streaming.send(request(TEXT, HI | {"stream": True})).begin_reply()
        stack.enter_context(response)
        await_open_requests(server, 2)
        server.process.popen.terminate()
        assert waiting.reply().status == 503
        assert list(events_of(response))[-1]["error"]["code"] == "unavailable"
        assert server.process.wait() == 0


def test_a_router_is_alive_but_not_ready_while_it_waits_for_workers(tmp_path):
    flags = ("--workers", f"unix:{tmp_path}/absent", "--grpc", ANY_PORT)
    with Process("router", *flags) as process:
        url = process.wait_for(r"(http://\S+)/v1")[1]
        loading = SimpleNamespace(http_url=url)
        statuses = [get(loading, path).status for path in ("/healthz", "/readyz", "/v1/models")]
        assert statuses == [200, 503, 503]
        assert post(loading, TEXT, HI).headers["Retry-After"] == "1"
