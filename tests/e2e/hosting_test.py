"""`serve` holds several models, and loads and closes them while it runs."""

import shutil
import socket
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import grpc
import openai
import pytest
from grpc import StatusCode as Code

from tests.support import cluster
from tests.support.checkpoints import RANDOM, TINY, copy_tiny_model
from tests.support.cluster import HANG_GUARD, is_serving, start_serve, wait_until
from tests.support.grpc_calls import answer, error_code, refusal, start_stream
from tests.support.lifecycle import assert_quiet_exit, failure, is_gone, run
from tests.support.paths import TINY_MODELS
from tests.support.protos import backend_pb2, text_model_pb2
from tests.support.text_models import tiny_text_model

Load = backend_pb2.LoadModelRequest
Close = text_model_pb2.CloseRequest


def load(server, path, name="", **options):
    request = Load(path=str(path), name=name, options=options)
    return server.backend.LoadModel(request, timeout=HANG_GUARD)


def close(server, name):
    return server.text_model.Close(Close(model=name), timeout=HANG_GUARD).unloaded


def served(server):
    """Each name, with whether it is the default."""
    models = server.backend.ListModels(backend_pb2.ListModelsRequest()).models
    return {model.name: model.default for model in models}


def workers_of(server, name):
    return [w for w in server.process.workers() if f"--model-name={name}" in w.cmdline()]


@pytest.fixture(scope="module")
def root(tmp_path_factory, endless_config, slow_config):
    root = tmp_path_factory.mktemp("root")
    copy_tiny_model("qwen3", root)
    copy_tiny_model("gpt2", root, model_type="nonesuch").rename(root / "broken")
    shutil.copytree(endless_config, root / "endless")
    shutil.copytree(slow_config, root / "slow")
    return root


@pytest.fixture(scope="module")
def shared_server(root):
    with cluster.serve(TINY, "--model-root", root, "--max-models", 3, *RANDOM) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """It serves llama, which no test may disturb, and no test leaves a process behind."""
    expected, workers = answer(shared_server), shared_server.process.workers()
    yield shared_server
    for name in served(shared_server).keys() - {"llama"}:
        close(shared_server, name)
    assert (answer(shared_server), shared_server.process.workers()) == (expected, workers)


@pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI's word on /v1/completions.
def test_each_model_answers_as_it_does_alone_and_the_first_is_the_default(tmp_path):
    text = tiny_text_model(tmp_path)
    qwen3 = TINY_MODELS / "qwen3"
    with cluster.serve(qwen3) as alone:
        expected = answer(alone)
    names = ("--model-name", "text", "--model-name", "q")
    with cluster.serve(text, "--model", qwen3, *names) as server:
        assert served(server) == {"q": False, "text": True}
        assert answer(server, "q") == expected != answer(server) == answer(server, "text")

        client = openai.OpenAI(base_url=server.http_url + "/v1", api_key="none", max_retries=0)
        assert {model.id for model in client.models.list()} == {"q", "text"}
        assert client.completions.create(model="q", prompt=[5], max_tokens=1).model == "q"
        words = ("generate", "--grpc", server.address, "--max-tokens", 1, "a")
        assert run(*words).returncode == 0
        assert "tokenizer.json" in run(*words, "--model-name", "q").stderr

        assert close(server, "")
        assert served(server) == {"q": True}
        with pytest.raises(openai.NotFoundError):
            client.completions.create(model="text", prompt="a", max_tokens=1)

        assert close(server, "q")
        assert (served(server), server.process.workers()) == ({}, [])
        assert not is_serving(server.channel)
        assert refusal(server.text_model.Close, Close())[0] == Code.NOT_FOUND

        # There is no root, but these were named at start-up.
        assert load(server, "q").started
        assert load(server, text).info.model == text.name
        assert answer(server) == expected
        assert is_serving(server.channel)

        workers = server.process.workers()
        server.process.popen.terminate()
        assert_quiet_exit(server.process)
        assert [worker.is_running() for worker in workers] == [False, False]


def test_serve_does_not_start_unless_all_its_models_do(root):
    for second, message in [(root / "broken", "broken: rank 0 failed"), (TINY, "--model-name")]:
        with start_serve(TINY, "--model", second) as process:
            assert message in failure(process)
            assert "] serving" not in process.log


def test_load_passes_its_options_to_the_workers(server):
    options = {"backend": "cpu", "context_length": 64, "parallel_slots": 3, "threads": 2}
    loaded = load(server, "qwen3", "mine", **options)
    assert loaded.started
    assert loaded.info == server.text_model.Info(text_model_pb2.InfoRequest(model="mine"))
    assert (loaded.info.model_type, loaded.info.context_length) == ("qwen3", 64)
    (worker,) = workers_of(server, "mine")
    assert {"--device=cpu", "--max-running=3", "--threads=2"} <= set(worker.cmdline())
    assert "--threads=1" not in worker.cmdline()
    assert served(server) == {"llama": True, "mine": False}

    for path, name, asked in [("qwen3", "mine", options), ("qwen3/", "mine", {}), ("mine", "", {})]:
        again = load(server, path, name, **asked)
        assert (again.started, again.info) == (False, loaded.info)
    for request, difference in [
        (Load(path="endless", name="mine"), "another folder"),
        (Load(path="mine", options={"backend": "cuda"}), "backend cpu"),
        (Load(path="mine", options={"context_length": 32}), "context_length 64"),
        (Load(path="mine", options={"parallel_slots": 4}), "parallel_slots 3"),
        (Load(path="mine", options={"threads": 1}), "threads 2"),
    ]:
        code, message = refusal(server.backend.LoadModel, request)
        assert (code, difference in message) == (Code.ALREADY_EXISTS, True), message
    assert workers_of(server, "mine") == [worker]


def test_a_folder_alone_means_the_model_that_is_served_from_it(root):
    with cluster.serve(TINY, "--model-name", "mine", "--model-root", root) as server:

        def outcome(*args):
            loaded = load(server, *args)
            return loaded.info.model, loaded.started

        assert outcome(TINY) == ("mine", False)
        smaller = Load(path=str(TINY), options={"context_length": 32})
        assert refusal(server.backend.LoadModel, smaller)[0] == Code.ALREADY_EXISTS
        assert outcome("qwen3", "a") == ("a", True)
        assert outcome(root / "qwen3") == ("a", False)
        assert outcome("qwen3", "qwen3") == ("qwen3", True)
        assert outcome(root / "qwen3") == ("qwen3", False)

        assert outcome(TINY, "copy") == ("copy", True)
        close(server, "mine")
        assert outcome("mine") == ("mine", True)


@pytest.mark.parametrize(
    ("fields", "code", "fragment"),
    [
        ({"path": "broken"}, Code.FAILED_PRECONDITION, "nonesuch"),
        ({"options": {"backend": "cuda"}}, Code.FAILED_PRECONDITION, "rank 0 failed"),
        ({"options": {"context_length": 1 << 30}}, Code.FAILED_PRECONDITION, "positions"),
        ({"options": {"backend": "remote"}}, Code.INVALID_ARGUMENT, "backend"),
        ({"options": {"context_length": -1}}, Code.INVALID_ARGUMENT, "context_length"),
        ({"options": {"parallel_slots": -1}}, Code.INVALID_ARGUMENT, "parallel_slots"),
        ({"options": {"threads": 100_000}}, Code.INVALID_ARGUMENT, "threads"),
        ({"name": "a\0b"}, Code.INVALID_ARGUMENT, "name"),
        ({"name": "a" * 100_000}, Code.INVALID_ARGUMENT, "name"),
    ],
)
def test_a_load_that_fails_says_why_and_leaves_no_process(server, fields, code, fragment):
    status, message = refusal(server.backend.LoadModel, Load(**{"path": "qwen3", **fields}))
    assert (status, fragment in message) == (code, True), message
    assert (served(server), len(server.process.workers())) == ({"llama": True}, 1)


def test_concurrent_loads_of_one_name_start_it_once(server):
    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda _: load(server, "qwen3"), range(6)))
    assert sorted(reply.started for reply in replies) == [False] * 5 + [True]
    assert len(workers_of(server, "qwen3")) == 1


def test_loads_and_closes_of_one_name_may_race(server):
    def cycle(_):
        for _ in range(2):
            for step in (load, close):
                try:
                    step(server, "qwen3")
                except grpc.RpcError as error:  # Another thread has closed it.
                    assert error.code() == Code.NOT_FOUND

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(cycle, range(3)))
    assert (served(server), len(server.process.workers())) == ({"llama": True}, 1)


def test_a_load_in_progress_counts_and_a_cancel_ends_its_workers(server):
    load(server, "qwen3")
    call = server.backend.LoadModel.future(Load(path="slow"))
    wait_until(lambda: workers_of(server, "slow"), "its worker runs")
    (worker,) = workers_of(server, "slow")
    worker.suspend()

    code, message = refusal(server.backend.LoadModel, Load(path="endless"))
    assert (code, "--max-models" in message) == (Code.RESOURCE_EXHAUSTED, True)
    assert not load(server, "qwen3").started
    assert "slow" not in served(server)

    call.cancel()
    server.process.wait_for("slow was not loaded: the load was cancelled")
    assert not worker.is_running()
    assert load(server, "endless", "slow").started


def test_close_ends_the_streams_reaps_the_workers_and_frees_the_name(server):
    load(server, "endless")
    (worker,) = workers_of(server, "endless")
    stream = start_stream(server, "endless")
    worker.suspend()
    assert close(server, "endless")
    assert not worker.is_running()
    assert error_code(stream) == Code.UNAVAILABLE
    assert refusal(server.text_model.Close, Close(model="endless"))[0] == Code.NOT_FOUND
    assert load(server, "qwen3", "endless").info.model_type == "qwen3"


def test_a_worker_holds_none_of_the_servers_connections(server):
    url = urllib.parse.urlsplit(server.http_url)
    with socket.create_connection((url.hostname, url.port)):
        load(server, "qwen3")
        assert workers_of(server, "qwen3")[0].net_connections("tcp") == []


def test_a_model_that_dies_restarts_alone_and_can_be_closed_meanwhile(endless_config, tmp_path):
    model = shutil.copytree(endless_config, tmp_path / "model")
    flags = ("--model-name", "a", "--model", TINY, "--model-name", "b", *RANDOM)
    with cluster.serve(model, *flags) as server:
        expected, others = answer(server, "a"), workers_of(server, "b")
        workers_of(server, "a")[0].kill()
        assert answer(server, "a") == expected

        (model / "config.json").unlink()
        workers_of(server, "a")[0].kill()
        server.process.wait_for("config.json.*restarting replica 0 of a in")
        assert is_serving(server.channel)
        assert close(server, "a")
        assert (served(server), server.process.workers()) == ({"b": True}, others)


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_no_worker_outlives_serve_loaded_or_loading(root, ending):
    with cluster.serve(TINY, "--model-root", root, *RANDOM) as server:
        load(server, "qwen3")
        call = server.backend.LoadModel.future(Load(path="slow"))
        wait_until(lambda: workers_of(server, "slow"), "its worker runs")
        workers = server.process.workers()
        workers_of(server, "slow")[0].suspend()
        getattr(server.process.popen, ending)()
        assert call.code() == Code.UNAVAILABLE
        wait_until(lambda: all(map(is_gone, workers)), "the workers are gone")
        assert server.process.wait() == (0 if ending == "terminate" else -9)


def test_a_router_attaches_but_changes_nothing():
    with cluster.worker_group(TINY, 1) as group, cluster.router([group.address]) as server:
        expected = answer(server)
        for path, options in [("", {}), ("llama", {"backend": "cpu", "context_length": 512})]:
            loaded = load(server, path, **options)
            assert (loaded.started, loaded.info.model) == (False, "llama")
        for request in [
            Load(path=str(TINY_MODELS / "qwen3")),
            Load(path="llama", name="other"),
            Load(path="llama", options={"context_length": 64}),
            Load(path="llama", options={"parallel_slots": 2}),
        ]:
            assert refusal(server.backend.LoadModel, request)[0] == Code.FAILED_PRECONDITION
        discover = backend_pb2.DiscoverRequest()
        assert refusal(server.backend.Discover, discover)[0] == Code.FAILED_PRECONDITION
        assert refusal(server.text_model.Close, Close(model="other"))[0] == Code.NOT_FOUND
        assert not close(server, "llama")
        assert answer(server) == expected
