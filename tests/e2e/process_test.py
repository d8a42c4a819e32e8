"""How `serve`, `router` and `worker` start, fail and end, as real processes."""

import json
import os
import queue
import shlex
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import grpc
import psutil
import pytest

from tests.support import cluster
from tests.support.cluster import ANY_PORT, HANG_GUARD, Process, is_serving, wait_until
from tests.support.paths import LOCKSTEP, TINY_MODELS
from tests.support.protos import text_model_pb2, worker_pb2
from tests.support.text_models import CHAT_TEMPLATE, tiny_text_model

TINY = TINY_MODELS / "llama"
RANDOM = ("--random-weights", "--threads", 1)
PROMPT = [5, 6, 7]


def write_config(folder, **changes):
    config = {
        "model_type": "llama",
        "vocab_size": 512,
        "hidden_size": 128,
        "intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
        "dtype": "bfloat16",
    }
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """With random weights, its answers outlast any test."""
    return write_config(tmp_path_factory.mktemp("endless"))


@pytest.fixture(scope="module")
def slow_to_load(tmp_path_factory):
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24}
    return write_config(tmp_path_factory.mktemp("slow"), num_attention_heads=16, **sizes)


def generate(server, **options):
    request = text_model_pb2.GenerateRequest(prompt_ids=PROMPT, options=options)
    return server.text_model.Generate(request, timeout=HANG_GUARD)


def answer(server):
    stream = generate(server, max_tokens=8, temperature=0.8, seed=1)
    return [token.id for message in stream for token in message.tokens]


def start_stream(server):
    stream = generate(server)
    next(stream)
    return stream


def error_code(stream):
    with pytest.raises(grpc.RpcError) as error:
        list(stream)
    return error.value.code()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def failure(process):
    """The last line of a process that must fail, and with no other error before it."""
    assert process.wait() == 1
    assert [line for line in process.lines if " error " in line] == process.lines[-1:]
    return process.lines[-1]


def assert_quiet_exit(process):
    assert process.wait() == 0
    noise = [line for line in process.lines if " info " not in line]
    assert [line for line in noise if "has no tokenizer.json" not in line] == []


def free_address(tmp_path):
    """One that a test can name before anything listens on it."""
    return f"unix-abstract:{os.getpid()}-{tmp_path.name}"


@pytest.fixture(scope="module", autouse=True)
def frozen_worker():
    """A router whose worker froze as these tests began: its pings take 30 s to give up."""
    with cluster.worker_group(TINY, 1) as group, cluster.router([group.address]) as server:
        expected = answer(server)
        group.ranks[0].popen.send_signal(signal.SIGSTOP)
        request = text_model_pb2.GenerateRequest(prompt_ids=PROMPT)
        yield server, group.ranks[0], server.text_model.Generate(request), expected


# The command line


def run(*words):
    return subprocess.run(
        [LOCKSTEP, *map(str, words)], capture_output=True, text=True, timeout=HANG_GUARD
    )


@pytest.mark.parametrize(
    ("command", "own", "foreign"),
    [
        ("serve", "--replicas", "--rank"),
        ("router", "--workers", "--threads"),
        ("worker", "--leader", "--grpc"),
        ("generate", "--max-tokens", "--system"),
        ("chat", "--system", "--tp"),
    ],
)
def test_help_lists_only_a_commands_own_flags(command, own, foreign):
    assert f"\n  {command} " in run("--help").stdout
    result = run(command, "--help")
    assert result.returncode == 0
    assert f"\n  {own} " in result.stdout
    assert f"\n  {foreign} " not in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_version():
    name, version = run("--version").stdout.split()
    assert name == "lockstep"
    assert len([int(part) for part in version.split(".")]) == 3


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("serv", 2, '"serv" is not a command'),
        ("serve", 2, "needs --model"),
        ("serve m", 2, 'takes only flags, not "m"'),
        ("serve --model", 2, "--model needs a value"),
        ("serve --model --tp 2", 2, "--model needs a value"),
        ("serve --model m --http :80", 2, "has no flag --http"),
        ("serve --model m --rank=1", 2, "has no flag --rank"),
        ("serve --model m --tp two", 2, '--tp takes N, not "two"'),
        ("serve --model m '--a\nb'", 2, r"has no flag --a\x0ab"),
        ("serve --model m --tp 0", 1, "--tp is 0"),
        ("serve --model m --replicas -1", 1, "--replicas is -1"),
        ("serve --model m --max_running -1", 1, "--max-running is -1"),
        ("serve --model m --numerics loose", 1, "one of exact, fast"),
        ("serve --model m --gpus 0,x", 1, "such as 2,3"),
        ("serve --model m --gpus 0,1,2 --tp 2 --replicas 2", 1, "one for each rank: 4"),
        ("serve --model m --gpus 0 --device cpu", 1, "is for GPUs"),
        ("serve --model m --gpu-memory-utilization 90", 1, "at most 1"),
        ("serve --model m --device tpu", 1, "one of auto, cpu, cuda"),
        ("serve --model m --log-level loud", 1, "--log-level"),
        ("serve --model m --step-timeout nan", 1, "--step-timeout is nan"),
        ("serve --model m --grpc 127.0.0.1", 1, "expected HOST:PORT"),
        ("worker --model m", 1, "rank 0 needs --listen"),
        ("worker --model m --tp 2 --rank 1", 1, "rank 1 needs --leader"),
        ("worker --model m --tp 2 --rank 2", 1, "from 0 to 1"),
        ("worker --model m --tp 2 --rank 1 --leader localhost", 1, "not HOST:PORT"),
        ("router --workers 127.0.0.1:70000", 1, "not HOST:PORT"),
        ("router --workers 127.0.0.1:1,", 1, "not HOST:PORT"),
        ("router --workers 127.0.0.1:1,127.0.0.1:1", 1, "twice"),
    ],
)
def test_a_bad_command_line_gets_one_line(words, status, message):
    result = run(*shlex.split(words))
    assert (result.returncode, result.stdout) == (status, "")
    (line,) = result.stderr.splitlines()
    assert message in line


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


def test_a_folder_whose_name_is_not_utf8_needs_a_model_name(tmp_path):
    model = shutil.copytree(TINY, tmp_path / os.fsdecode(b"mod\xe8le"))
    with Process("serve", "--model", model, "--grpc", ANY_PORT) as process:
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
    words = ("--model", model, "--grpc", ANY_PORT, "--tp", 2, "--replicas", 2, *flags)
    with Process("serve", *words) as process:
        assert message in failure(process)


def test_a_truncated_shard_is_named_once(tmp_path):
    model = shutil.copytree(TINY, tmp_path / "model")
    shard = sorted(model.glob("*.safetensors"))[-1]
    os.truncate(shard, shard.stat().st_size - 100)
    with Process("serve", "--model", model, "--grpc", ANY_PORT, "--tp", 3) as process:
        assert shard.name in failure(process)
        assert process.log.count(shard.name) == 1


# Ending `serve`


@pytest.mark.parametrize("stage", ["loading", "serving"])
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_serve_leaves_nothing_behind(stage, ending, endless, slow_to_load, tmp_path):
    if ending == "SIGHUP" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        pytest.skip("under nohup, serve ignores SIGHUP")
    model = slow_to_load if stage == "loading" else endless
    shared_memory = set(os.listdir("/dev/shm"))
    words = ("serve", "--model", model, "--grpc", ANY_PORT, "--tp", 2, *RANDOM)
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
            Process("serve", "--model", "some/model", "--grpc", ANY_PORT, env=env) as process,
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


@pytest.mark.parametrize(
    ("rank", "blow", "message"),
    [
        (0, signal.SIGKILL, "rank 0 was killed by SIGKILL"),
        (2, signal.SIGKILL, "rank 2 was killed by SIGKILL"),
        (0, signal.SIGSTOP, "--step-timeout"),
        (2, signal.SIGSTOP, "--step-timeout"),
    ],
)
def test_serve_ends_with_its_only_replica(endless, rank, blow, message):
    with cluster.serve(endless, "--tp", 3, "--step-timeout", 2, *RANDOM) as server:
        workers = server.process.workers()
        stream = start_stream(server)
        workers[rank].send_signal(blow)
        assert error_code(stream) == grpc.StatusCode.UNAVAILABLE
        last_line = failure(server.process)
        assert message in last_line
        assert f"rank {rank}" in last_line
        assert not any(worker.is_running() for worker in workers)


def test_replicas_share_the_load_and_outlive_each_other(endless):
    with cluster.serve(endless, "--replicas", 2, "--tp", 2, *RANDOM) as server:
        expected = answer(server)
        workers = server.process.workers()
        streams = [start_stream(server), start_stream(server)]

        workers[1].kill()
        replica = int(server.process.wait_for(r"rank 1 of replica (\d) was killed.*1 of 2")[1])
        assert [worker.is_running() for worker in workers] == [False, False, True, True]
        assert error_code(streams[replica]) == grpc.StatusCode.UNAVAILABLE
        assert [answer(server), answer(server)] == [expected, expected]
        assert is_serving(server.channel)
        assert streams[1 - replica].is_active()

        workers[2].kill()
        assert error_code(streams[1 - replica]) == grpc.StatusCode.UNAVAILABLE
        assert server.process.wait() == 1
        assert f"rank 0 of replica {1 - replica} was killed" in server.process.lines[-1]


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


# Workers and a router, started apart


def test_router_and_ranks_start_in_any_order(tmp_path):
    address = free_address(tmp_path)
    with (
        Process("router", "--workers", address, "--grpc", ANY_PORT) as router,
        cluster.worker(TINY, 1, 2, address) as follower,
        cluster.open_channel(router.address()) as channel,
    ):
        follower.wait_for("waiting for the group")
        assert not is_serving(channel)
        with cluster.worker(TINY, 0, 2, address) as leader, cluster.connect(router) as server:
            assert is_serving(channel)
            with cluster.serve(TINY) as reference:
                assert answer(server) == answer(reference)
            router.popen.terminate()
            assert_quiet_exit(router)
            leader.popen.terminate()
            assert_quiet_exit(leader)
            assert_quiet_exit(follower)


def test_router_takes_back_only_a_worker_with_the_same_fingerprint(tmp_path):
    address = free_address(tmp_path)
    with ExitStack() as stack:
        with cluster.worker_group(TINY, 1, listen=address):
            server = stack.enter_context(cluster.router([address]))
            expected = answer(server)
        wait_until(lambda: not is_serving(server.channel), "the router is unhealthy")

        with cluster.worker_group(TINY_MODELS / "qwen3", 1, listen=address):
            server.process.wait_for("refusing the worker .* fingerprint changed")
            assert error_code(generate(server)) == grpc.StatusCode.UNAVAILABLE

        with cluster.worker_group(TINY, 2, listen=address):
            wait_until(lambda: is_serving(server.channel), "the router is healthy")
            assert answer(server) == expected


def test_router_refuses_workers_that_it_cannot_use(tmp_path):
    with (
        cluster.worker_group(TINY, 1) as llama,
        cluster.worker_group(TINY_MODELS / "qwen3", 1) as qwen,
        cluster.router([llama.address]) as server,
    ):
        for workers, timeout, message in [
            (f"{llama.address}, {qwen.address}", HANG_GUARD, "different fingerprints"),
            (server.address, HANG_GUARD, "is not a worker"),
            (free_address(tmp_path), 0.5, "raise --join-timeout"),
        ]:
            flags = ("--workers", workers, "--grpc", ANY_PORT, "--join-timeout", timeout)
            with Process("router", *flags) as process:
                assert message in failure(process)


def test_ranks_that_do_not_fit_are_refused_and_the_group_still_forms():
    with cluster.worker(TINY, 0, 2, ANY_PORT) as leader:
        address = leader.address()

        def refusal(model, rank, tp, *flags):
            with cluster.worker(model, rank, tp, address, *flags) as process:
                return failure(process)

        assert "but rank 0 has" in refusal(TINY_MODELS / "qwen3", 1, 2)
        assert "but rank 0 has" in refusal(TINY, 1, 2, "--context", 64)
        assert "but rank 0 has" in refusal(TINY, 1, 3)
        assert "rank 2 is out of range" in refusal(TINY, 2, 3)
        with cluster.open_channel(address) as channel:
            assert not is_serving(channel)
            with cluster.worker(TINY, 1, 2, address):
                leader.wait_for("ready after")
                assert "rank 1 has already joined" in refusal(TINY, 1, 2)
                assert is_serving(channel)


@pytest.mark.parametrize(("rank", "message"), [(0, "rank 1 did not join"), (1, "no group formed")])
def test_a_rank_does_not_wait_forever(tmp_path, rank, message):
    with cluster.worker(TINY, rank, 2, free_address(tmp_path), "--join-timeout", 0.5) as process:
        assert message in failure(process)


@pytest.mark.parametrize(
    ("victim", "blow", "flags"),
    [
        (0, signal.SIGKILL, ("--step-timeout", 10 * HANG_GUARD)),
        (1, signal.SIGKILL, ("--step-timeout", 10 * HANG_GUARD)),
        (1, signal.SIGSTOP, ("--step-timeout", 2)),
    ],
)
def test_an_idle_group_exits_when_a_rank_is_lost(victim, blow, flags):
    with cluster.worker_group(TINY, 3, *flags) as group:
        group.ranks[victim].popen.send_signal(blow)
        for survivor in group.ranks[:victim] + group.ranks[victim + 1 :]:
            assert f"rank {victim}" in failure(survivor).partition("] ")[2]


def test_a_session_tags_each_output_and_refuses_an_attempt_that_is_open(endless):
    def submit(attempt, **fields):
        return {"request": 9, "attempt": attempt, "submit": {"prompt": PROMPT, **fields}}

    requests = queue.SimpleQueue()
    with cluster.worker_group(endless, 1, *RANDOM) as group:
        stream = group.stub.Session(iter(requests.get, None), timeout=HANG_GUARD)
        assert next(stream).info.model_name == endless.name.encode()
        requests.put(worker_pb2.SessionRequest(commands=[submit(0), submit(1, max_tokens=2)]))
        outputs = (output for message in stream for output in message.outputs)
        second_attempt = (output for output in outputs if output.attempt == 1)
        assert [(o.request, o.position, o.finish_reason) for o in islice(second_attempt, 2)] == [
            (9, len(PROMPT), worker_pb2.FINISH_REASON_UNSPECIFIED),
            (9, len(PROMPT) + 1, worker_pb2.FINISH_REASON_LENGTH),
        ]
        requests.put(worker_pb2.SessionRequest(commands=[submit(0)]))
        assert error_code(stream) == grpc.StatusCode.INVALID_ARGUMENT
        requests.put(None)


def test_logits_for_a_reader_that_falls_behind_are_the_same(tmp_path):
    """At 400 kB a token, those of the unread call overflow the worker's queue."""
    model = write_config(tmp_path, vocab_size=100_000, hidden_size=32)
    fields = {"max_tokens": 256, "sampling": {"temperature": 1.0, "seed": 3}}
    with cluster.worker_group(model, 1, *RANDOM, "--log-level", "debug") as group:
        unread = cluster.start_logits(group.stub, PROMPT, **fields)
        prompt_reader = cluster.collect_logits(group.stub, PROMPT, **fields)
        late_reader = cluster.finish_logits(unread)
        group.ranks[0].wait_for("whose reader fell behind")
    assert late_reader.logits.shape == (256, 100_000)
    assert late_reader.tokens == prompt_reader.tokens
    assert late_reader.logits.tobytes() == prompt_reader.logits.tobytes()


def test_router_notices_a_frozen_worker_and_takes_it_back(frozen_worker):
    server, worker, stream, expected = frozen_worker
    assert error_code(stream) == grpc.StatusCode.UNAVAILABLE
    wait_until(lambda: not is_serving(server.channel), "the router is unhealthy")
    worker.popen.send_signal(signal.SIGCONT)
    wait_until(lambda: is_serving(server.channel), "the router is healthy")
    assert answer(server) == expected
