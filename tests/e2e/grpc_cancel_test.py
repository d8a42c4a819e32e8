"""Clients that leave, stall or wait long, and what that does to the work and to the others."""

import select
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import grpc
import pytest

from tests.support.cluster import HANG_GUARD, serve, wait_until
from tests.support.grpc_calls import (
    ask,
    await_open_requests,
    ids,
    metrics,
    reconnect,
    refusal,
    start,
)
from tests.support.protos import text_model_pb2 as pb
from tests.support.text_models import endless_model

SLOTS = 2
# No test lasts until this has been prefilled.
LONG_PROMPT = [7] * 100_000


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = endless_model(tmp_path_factory.mktemp("cancel"))
    with serve(*model, "--max-running", SLOTS, "--max-prefill-tokens", 64) as server:
        yield server


@pytest.fixture(scope="module")
def idle_memory(server):
    return memory(server)


def memory(server):
    """What the replica holds at the end of a short request."""
    return ask(server, prompt="a", options={"max_tokens": 1})[-1].metrics.active_memory_bytes


def open_call(server, method, prompt, timeout=HANG_GUARD):
    stub = server.text_model
    if method == "Generate":
        return start(server, timeout, prompt_ids=prompt)
    if method == "InspectAttention":
        request = pb.InspectAttentionRequest(prompt_ids=prompt, keys_only=True)
        return stub.InspectAttention(request, timeout=timeout)
    if method == "Classify":
        return stub.Classify(pb.ClassifyRequest(prompt_ids=[{"ids": prompt}]), timeout=timeout)
    return stub.BatchGenerate.future(
        pb.BatchGenerateRequest(prompt_ids=[{"ids": prompt}]), timeout=timeout
    )


@contextmanager
def slots_taken(server):
    """Endless answers hold every slot."""
    request = pb.BatchGenerateRequest(prompts=["a"] * SLOTS)
    blocker = server.text_model.BatchGenerate.future(request)
    await_open_requests(server, SLOTS)
    yield
    blocker.cancel()


@contextmanager
def cable(server):
    """A connection through a relay, and a function that cuts it with no word to the server."""
    host, port = server.address.rsplit(":", 1)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection((host, int(port))) as far,
    ):

        def relay():
            with suppress(OSError), listener.accept()[0] as near:
                while True:
                    source = select.select([near, far], [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)

        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        with reconnect(server, f"127.0.0.1:{listener.getsockname()[1]}") as client:
            yield client, lambda: far.shutdown(socket.SHUT_RDWR)
        thread.join(HANG_GUARD)


@pytest.mark.parametrize("ending", ["cancel", "disconnect"])
@pytest.mark.parametrize(
    ("stage", "method"),
    [
        *(
            (stage, method)
            for stage in ("queued", "prefill", "decode")
            for method in ("Generate", "BatchGenerate")
        ),
        ("prefill", "Classify"),
        ("prefill", "InspectAttention"),
    ],
)
def test_a_client_that_leaves_frees_its_work(server, idle_memory, stage, method, ending):
    before = metrics(server)
    others = SLOTS if stage == "queued" else 0
    with ExitStack() as stack:
        if stage == "queued":
            stack.enter_context(slots_taken(server))
        client, cut = stack.enter_context(cable(server))
        call = open_call(client, method, LONG_PROMPT if stage == "prefill" else [7])
        await_open_requests(server, others + 1)
        if stage != "queued":
            wait_until(lambda: memory(server) > idle_memory, "the call holds pages")
        probed = metrics(server)
        (call.cancel if ending == "cancel" else cut)()
        await_open_requests(server, others)
        after = metrics(server)
    assert after.cancelled_requests == before.cancelled_requests + 1
    assert (after.generated_tokens > probed.generated_tokens) == (stage == "decode")
    await_open_requests(server, 0)
    wait_until(lambda: memory(server) == idle_memory, "the pages are free")
    assert memory(server) == idle_memory


@pytest.mark.parametrize("method", ["Generate", "BatchGenerate"])
def test_a_deadline_frees_the_work(server, idle_memory, method):
    call = open_call(server, method, [7], timeout=0.2)
    assert (
        refusal(list if method == "Generate" else type(call).result, call)[0]
        == grpc.StatusCode.DEADLINE_EXCEEDED
    )
    await_open_requests(server, 0)
    wait_until(lambda: memory(server) == idle_memory, "the pages are free")


def test_clients_that_stop_reading_give_up_their_slots_and_lose_nothing(server, idle_memory):
    fields = {"prompt": "b", "options": {"logprobs": 20, "temperature": 1, "seed": 1}}
    with reconnect(server, small_window=True) as slow:
        stalled = [start(slow, **fields) for _ in range(SLOTS)]
        received = ids([next(stalled[0])])
        next(stalled[1])
        wait_until(lambda: memory(server) == idle_memory, "the stalled calls hold no pages")
        assert metrics(server).open_requests == SLOTS
        while len(received) < 1200:
            received += ids([next(stalled[0])])
    fields["options"]["max_tokens"] = len(received)
    assert received == ids(ask(server, **fields))
    await_open_requests(server, 0)


def test_a_long_unary_call_outlasts_pings_and_the_idle_timeout(tmp_path):
    flags = ("--max-running", SLOTS, "--idle-timeout", 0.5)
    with serve(*endless_model(tmp_path), *flags) as server, reconnect(server, ping_ms=50) as client:
        with slots_taken(server):
            request = pb.BatchGenerateRequest(prompts=["a"], options={"max_tokens": 3})
            call = client.text_model.BatchGenerate.future(request, timeout=HANG_GUARD)
            time.sleep(1.2)
            assert not call.done()
        assert len(call.result().results[0].answer.tokens) == 3
