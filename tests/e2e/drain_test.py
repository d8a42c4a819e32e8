"""SIGTERM makes `serve` and `router` finish their open requests before they exit."""

import signal
from contextlib import ExitStack

import grpc
import pytest

from tests.support import cluster
from tests.support.checkpoints import RANDOM
from tests.support.cluster import HANG_GUARD, is_serving
from tests.support.grpc_calls import await_open_requests, error_code, generate, ids, start_stream
from tests.support.http_clients import Connection, get, post, request
from tests.support.lifecycle import assert_quiet_exit
from tests.support.text_models import tiny_text_model

COMPLETIONS = "/v1/completions"


@pytest.mark.parametrize("command", ["serve", "router"])
def test_open_requests_finish_and_new_ones_are_refused(command, tmp_path):
    model = tiny_text_model(tmp_path)
    options = {"max_tokens": 64, "ignore_eos": True}
    body = {"prompt": "Hi", "temperature": 0} | options
    with ExitStack() as stack:
        if command == "serve":
            server = stack.enter_context(cluster.serve(model))
            worker = server.process.workers()[0]
        else:
            group = stack.enter_context(cluster.worker_group(model, 1))
            server = stack.enter_context(cluster.router([group.address]))
            worker = group.ranks[0].popen
        expected = ids(generate(server, **options))
        text = post(server, COMPLETIONS, body).json()["choices"][0]["text"]

        worker.send_signal(signal.SIGSTOP)  # So that the requests stay open.
        calls = [generate(server, **options) for _ in range(2)]
        whole, streamed = (stack.enter_context(Connection(server)) for _ in range(2))
        whole.send(request(COMPLETIONS, body))
        streamed.send(request(COMPLETIONS, body | {"stream": True}))
        await_open_requests(server, 4)

        server.process.popen.terminate()
        server.process.wait_for("draining: 4 requests")
        assert [get(server, path).status for path in ("/readyz", "/healthz")] == [503, 200]
        assert not is_serving(server.channel)
        assert post(server, COMPLETIONS, body).status == 503
        assert error_code(generate(server)) == grpc.StatusCode.UNAVAILABLE

        worker.send_signal(signal.SIGCONT)
        assert [ids(call) for call in calls] == [expected, expected]
        assert_quiet_exit(server.process)
        assert whole.reply().json()["choices"][0]["text"] == text
        *chunks, end = streamed.reply().events()
        assert ("".join(chunk["choices"][0]["text"] for chunk in chunks), end) == (text, "[DONE]")


@pytest.mark.parametrize(
    ("timeout", "second_signal"), [(0.2, None), (10 * HANG_GUARD, signal.SIGTERM)]
)
def test_the_timeout_or_a_second_signal_ends_the_drain(endless_config, timeout, second_signal):
    with cluster.serve(endless_config, "--drain-timeout", timeout, *RANDOM) as server:
        stream, workers = start_stream(server), server.process.workers()
        server.process.popen.terminate()
        server.process.wait_for("draining")
        if second_signal:
            server.process.popen.send_signal(second_signal)
        assert_quiet_exit(server.process)
        assert error_code(stream) == grpc.StatusCode.UNAVAILABLE
        assert not workers[0].is_running()
