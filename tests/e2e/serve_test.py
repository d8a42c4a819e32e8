"""How `serve` starts, fails and ends, as real processes."""

import json
import os
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import grpc
import psutil
import pytest

from tests.support import cluster
from tests.support.checkpoints import RANDOM, TINY, write_config
from tests.support.cluster import ANY_PORT, HANG_GUARD, Process, is_serving, start_serve, wait_until
from tests.support.grpc_calls import answer, error_code, generate, start_stream
from tests.support.lifecycle import assert_quiet_exit, failure, is_gone
from tests.support.protos import text_model_pb2
from tests.support.text_models import CHAT_TEMPLATE, tiny_text_model

# Starting `serve`


def test_serve_runs_a_process_for_each_rank_and_suggests_a_call_that_works():
    with cluster.serve(TINY, "--tp", 2, "--context", 64, "--model-name=--it's tiny") as server:
        workers = server.process.workers()
        assert [worker.cmdline()[:4] for worker in workers] == [
            ["lockstep", "worker", "--rank", rank] for rank in "01"
        ]
        info = server.text_model.Info(text_model_pb2.InfoRequest())
        assert (info.model, info.tensor_parallel_size, info.context_length) == (
            "--it's tiny",
            2,
            64,
        )
        assert is_serving(server.channel)

        *_, body, address, method = shlex.split(server.process.wait_for("try: (grpcurl .*)")[1])
        assert (address, method) == (server.address, "lockstep.v1.TextModel/Generate")
        request = text_model_pb2.GenerateRequest(**json.loads(body))
        assert list(server.text_model.Generate(request))[-1].finish_reason


@pytest.mark.parametrize(
    ("template", "method"),
    [(CHAT_TEMPLATE, "Chat"), (None, "Generate"), ("{% if", "Generate"), ("{{ f() }}", "Generate")],
)
def test_serve_suggests_chat_only_with_a_template_that_works(tmp_path, template, method):
    model = tiny_text_model(tmp_path)
    (model / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    with cluster.serve(model) as server:
        assert server.process.wait_for(r"try: grpcurl .*/(\w+)")[1] == method
        curl = shlex.split(server.process.wait_for("try: (curl .*)")[1])
        reply = subprocess.check_output([*curl, "--noproxy", "*"], timeout=HANG_GUARD)
        assert ("message" if method == "Chat" else "text") in json.loads(reply)["choices"][0]


def test_the_default_http_port_may_be_taken_but_one_that_is_asked_for_may_not():
    try:
        holder = socket.create_server(("127.0.0.1", 8000))
    except OSError as error:
        pytest.skip(f"the test needs to hold port 8000: {error}")
    with holder:
        with cluster.serve(TINY, http=None) as server:
            server.process.wait_for("warning .* without HTTP.*127.0.0.1:8000.* in use")
            assert server.http_url == ""
            assert answer(server)
        with start_serve(TINY, http="127.0.0.1:8000") as asked:
            assert "127.0.0.1:8000: the port is already in use" in failure(asked)


def test_http_can_be_off_and_open_files_follow_the_connections():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        with cluster.serve(TINY, "--max-connections", 2000, http="off") as server:
            process = psutil.Process(server.process.popen.pid)
            assert process.rlimit(resource.RLIMIT_NOFILE)[0] > 2000
            server.process.wait_for("try: grpcurl")
            assert "OpenAI" not in server.process.log
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_folder_whose_name_is_not_utf8_needs_a_model_name(tmp_path):
    model = shutil.copytree(TINY, tmp_path / os.fsdecode(b"mod\xe8le"))
    with start_serve(model) as process:
        assert "--model-name" in failure(process)
    with cluster.serve(model, "--model-name", "modèle") as server:
        assert server.text_model.Info(text_model_pb2.InfoRequest()).model == "modèle"


def test_a_socket_file_is_replaced_only_if_it_is_stale(tmp_path_factory):
    path = tmp_path_factory.mktemp("unix") / "socket"
    address = f"unix:{path}"
    with cluster.serve(TINY, "--grpc", address) as first:
        with Process("serve", "--model", TINY, "--grpc", address) as second:
            assert "already in use" in failure(second)
        expected = answer(first)
        first.process.popen.kill()
        first.process.wait()
    assert path.is_socket()
    with cluster.serve(TINY, "--grpc", address) as third:
        assert answer(third) == expected


@pytest.mark.parametrize("words", ["serve --grpc", "worker --listen"])
def test_a_port_in_use_fails_before_the_model_is_looked_for(words, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        with Process(*words.split(), address, "--model", tmp_path / "absent") as process:
            assert f"{address}: the port is already in use" in failure(process)


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({"model_type": "nonesuch"}, RANDOM, "nonesuch"),
        (
            {"intermediate_size": 1 << 20, "hidden_size": 4096, "num_hidden_layers": 900},
            RANDOM,
            "too large for memory",
        ),
        ({}, (), "safetensors"),
    ],
)
def test_a_load_error_is_shown_once_as_the_last_line(tmp_path, changes, flags, message):
    model = write_config(tmp_path, **changes)
    with start_serve(model, "--tp", 2, "--replicas", 2, *flags) as process:
        assert message in failure(process)


def test_a_truncated_shard_is_named_once(tmp_path):
    model = shutil.copytree(TINY, tmp_path / "model")
    shard = sorted(model.glob("*.safetensors"))[-1]
    os.truncate(shard, shard.stat().st_size - 100)
    with start_serve(model, "--tp", 3) as process:
        assert shard.name in failure(process)
        assert process.log.count(shard.name) == 1


# Ending `serve`


@pytest.mark.parametrize("stage", ["loading", "serving"])
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_serve_leaves_nothing_behind(stage, ending, endless_config, slow_config, tmp_path):
    if ending == "SIGHUP" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        pytest.skip("under nohup, serve ignores SIGHUP")
    model = slow_config if stage == "loading" else endless_config
    shared_memory = set(os.listdir("/dev/shm"))
    words = ("serve", "--model", model, "--grpc", ANY_PORT, "--tp", 2, *RANDOM)
    words += ("--drain-timeout", 0)
    with (
        Process(*words, env=os.environ | {"TMPDIR": str(tmp_path)}) as process,
        ExitStack() as stack,
    ):
        if stage == "serving":
            stream = start_stream(stack.enter_context(cluster.connect(process)))
        wait_until(lambda: sum("worker" in w.cmdline() for w in process.workers()) == 2, "two run")
        workers = process.workers()
        socket_name = workers[0].cmdline()[7].removeprefix("unix-abstract:")
        workers[1].suspend()

        process.popen.send_signal(signal.Signals[ending])
        if ending == "SIGKILL":
            wait_until(lambda: all(map(is_gone, workers)), "the workers are gone")
        else:
            process.popen.wait(HANG_GUARD)
            assert not any(worker.is_running() for worker in workers)
            assert_quiet_exit(process)
        if stage == "serving":
            assert error_code(stream) == grpc.StatusCode.UNAVAILABLE
        assert ("] serving " in process.log) == (stage == "serving")
        wait_until(lambda: socket_name not in Path("/proc/net/unix").read_text(), "it has closed")
    assert set(os.listdir("/dev/shm")) <= shared_memory
    assert os.listdir(tmp_path) == []


def test_serve_stops_while_it_waits_for_the_hub(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute_hub:
        mute_hub.settimeout(HANG_GUARD)
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{mute_hub.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
        }
        with (
            start_serve("some/model", env=env) as process,
            mute_hub.accept()[0],
        ):
            process.popen.send_signal(signal.SIGINT)
            assert_quiet_exit(process)


def test_serve_restarts_on_the_same_port_after_sigkill():
    with cluster.serve(TINY, "--tp", 2) as first:
        expected = answer(first)
        first.process.popen.kill()
        first.process.wait()
    with cluster.serve(TINY, "--tp", 2, "--grpc", first.address) as second:
        assert second.address == first.address
        assert answer(second) == expected


def test_cancelling_near_the_end_while_a_rank_lags_keeps_the_ranks_in_step():
    with cluster.serve(TINY, "--tp", 2) as server:
        expected = answer(server)
        laggard = server.process.workers()[1]
        for tokens_before_cancel in range(1, 9):
            stream = generate(server, max_tokens=8)
            for _ in range(tokens_before_cancel):
                next(stream, None)
            laggard.suspend()
            stream.cancel()
            time.sleep(0.01)
            laggard.resume()
            assert answer(server) == expected
