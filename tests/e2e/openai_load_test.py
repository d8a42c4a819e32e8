"""HTTP clients that ask for too much, leave or stop reading must not hold up the others."""

import json
import re
import select
from contextlib import ExitStack

import psutil
import pytest

from tests.support.cluster import HANG_GUARD, router, wait_until, worker_group
from tests.support.grpc_calls import await_open_requests, metrics
from tests.support.http_clients import (
    CHAT,
    HELLO,
    HI,
    TEXT,
    Connection,
    events_of,
    post,
    request,
    send,
)
from tests.support.text_models import endless_model

ENDLESS = {"prompt": "Hi", "max_tokens": 900_000}
# Each of its tokens is over a kilobyte of JSON, so socket buffers soon fill.
TORRENT = {"messages": HELLO, "stream": True, "logprobs": True, "top_logprobs": 20}


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    """It runs one request at a time, so one that is not stopped blocks all others."""
    folder, *flags = endless_model(tmp_path_factory.mktemp("endless"))
    with worker_group(folder, 1, *flags, "--max-running", 1) as group:
        yield group


@pytest.fixture(scope="module")
def endless(worker):
    with router([worker.address]) as server:
        yield server


def test_whole_answers_share_a_budget_until_they_are_written(worker):
    def asking(tokens, **fields):
        return request(CHAT, TORRENT | {"stream": False, "max_tokens": tokens} | fields)

    with router([worker.address], "--max-bulk-bytes", 1_500_000) as server:
        echoes = request(TEXT, {"prompt": "a" * 50_000, "echo": True, "n": 40})
        for endless_answer in (asking(900_000), asking(300, n=2), echoes):
            reply = send(server, endless_answer)
            assert (reply.status, reply.error["param"]) == (413, "stream")
            assert re.search("stream.*--max-bulk-bytes", reply.error["message"])
        await_open_requests(server, 0)
        assert send(server, asking(600, stream=True)).events()[-1] == "[DONE]"

        with Connection(server, small_buffer=True) as slow:
            with slow.send(asking(400)).begin_reply() as unread:
                assert unread.status == 200
                reply = send(server, asking(100))
                assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
                assert send(server, asking(15)).status == 200
                unread.read()
            assert slow.send(asking(100)).reply().status == 200


ITEMS = 65_536


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        (TEXT, HI | {"stop": [0] * 65}, "stop"),
        (TEXT, HI | {"logit_bias": dict.fromkeys(range(16_385))}, "logit_bias"),
        (TEXT, HI | {"metadata": [[]] * (8 * ITEMS)}, None),
        (CHAT, {"messages": [0] * (ITEMS + 1)}, "messages"),
        ("/tokenize", {"messages": [0] * (ITEMS + 1)}, "messages"),
        (CHAT, {"messages": HELLO, "tools": [0] * (ITEMS + 1)}, "tools"),
        *(
            (
                CHAT,
                {"messages": [{"role": "assistant", key: items} for items in ([one], [0] * ITEMS)]},
                f"messages[1].{key}",
            )
            for key, one in [("content", "a"), ("tool_calls", {"function": {"name": "f"}})]
        ),
    ],
    ids=lambda value: "" if isinstance(value, dict) else None,
)
def test_a_long_list_is_refused_before_its_bad_items_are_read(endless, path, fields, param):
    reply = post(endless, path, fields)
    assert (reply.status, reply.error["param"]) == (413, param)


def test_an_ordinary_body_does_not_wait_behind_huge_ones(endless):
    huge = request(TEXT, b'{"stop":[' + b"0," * 2_000_000 + b"0]}")
    with ExitStack() as stack:
        sockets = [stack.enter_context(Connection(endless)).send(huge).socket for _ in range(12)]
        # Once one has been parsed, the others are in the queue.
        assert select.select(sockets, [], [], HANG_GUARD)[0]
        assert post(endless, TEXT, json.dumps(HI).encode().ljust(200_000)).status == 200
        assert len(select.select(sockets, [], [], 0)[0]) < len(sockets)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("phase", ["queued", "prefill", "decode"])
def test_closing_the_connection_stops_the_work(worker, endless, phase, stream):
    rank = psutil.Process(worker.ranks[0].popen.pid)

    def await_work():
        before = rank.cpu_times().user
        wait_until(lambda: rank.cpu_times().user > before + 0.03, "the worker computes")

    cancelled = metrics(endless).cancelled_requests
    body = {"prompt": [1] * 50_000, "max_tokens": 600_000} if phase == "prefill" else ENDLESS
    ahead = int(phase == "queued")
    with Connection(endless) as blocker:
        if ahead:
            blocker.send(request(TEXT, ENDLESS))
            await_work()
        with Connection(endless) as connection:
            connection.send(request(TEXT, body | {"stream": stream}))
            await_open_requests(endless, ahead + 1)
            await_work()
        await_open_requests(endless, ahead)
        assert metrics(endless).cancelled_requests == cancelled + 1
    assert post(endless, TEXT, HI).status == 200


def test_a_client_that_stops_reading_gives_up_its_turn_and_loses_nothing(endless):
    with Connection(endless, small_buffer=True) as stalled:
        stalled.send(request(CHAT, TORRENT | {"max_tokens": 1500}))
        with stalled.begin_reply() as response:
            assert post(endless, TEXT, HI).status == 200
            assert metrics(endless).open_requests == 1
            choices = [event["choices"][0] for event in events_of(response)]
    assert sum(len(choice["logprobs"]["content"]) for choice in choices[:-1]) == 1500
    assert choices[-1]["finish_reason"] == "length"


def test_a_client_that_never_reads_is_dropped(worker):
    with (
        router([worker.address], "--idle-timeout", 0.3) as server,
        Connection(server, small_buffer=True) as stalled,
    ):
        stalled.send(request(CHAT, TORRENT))
        wait_until(lambda: metrics(server).cancelled_requests == 1, "the client is dropped")
