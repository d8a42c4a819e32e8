"""The public gRPC API, through a grpcio client and real `lockstep serve` processes."""

import re
import subprocess
import sys

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from tokenizers import Tokenizer

from tests.support.cluster import HANG_GUARD, serve
from tests.support.paths import ROOT, TINY_MODELS
from tests.support.protos import backend_pb2
from tests.support.protos import text_model_pb2 as pb
from tests.support.text_models import default_model, endless_model, tiny_text_model

Code = grpc.StatusCode


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_text_model(tmp_path_factory.mktemp("api"))


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, "--tp", 2, "--threads", 1) as server:
        yield server


def start(server, timeout=HANG_GUARD, **fields):
    if "messages" in fields:
        return server.text_model.Chat(pb.ChatRequest(**fields), timeout=timeout)
    return server.text_model.Generate(pb.GenerateRequest(**fields), timeout=timeout)


def ask(server, **fields):
    return list(start(server, **fields))


def ids(messages):
    return [token.id for message in messages for token in message.tokens]


def text(messages):
    return "".join(message.text for message in messages)


def test_describes_itself(server):
    backends = server.backend.ListBackends(backend_pb2.ListBackendsRequest()).backends
    assert [(b.name, b.available, b.default) for b in backends] == [
        ("cpu", True, True),
        ("cuda", False, False),
        ("remote", True, False),
    ]
    (model,) = server.backend.ListModels(backend_pb2.ListModelsRequest()).models
    assert (model.name, model.model_type, model.default) == ("tiny", "llama", True)
    info = server.text_model.Info(pb.InfoRequest(model="tiny"))
    assert (info.vocab_size, info.context_length, info.tensor_parallel_size) == (331, 512, 2)
    assert (info.device, info.accepts_images) == ("cpu", False)


def test_has_health_and_reflection(server):
    health = health_pb2_grpc.HealthStub(server.channel)
    for service in ("", "lockstep.v1.Backend", "lockstep.v1.TextModel"):
        response = health.Check(health_pb2.HealthCheckRequest(service=service))
        assert response.status == health_pb2.HealthCheckResponse.SERVING
    pool = DescriptorPool(ProtoReflectionDescriptorDatabase(server.channel))
    assert pool.FindServiceByName("lockstep.v1.TextModel").methods_by_name["Chat"].server_streaming


def test_text_agrees_with_tokenizers(server, folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = "Grüße, 世界 🌍"
    options = {"max_tokens": 300, "temperature": 2, "seed": 1}
    *pieces, last = messages = ask(server, prompt=prompt, options=options)
    prompt_ids = tokenizer.encode(prompt).ids
    assert ids(messages) == ids(ask(server, prompt_ids=prompt_ids, options=options))
    assert text(messages) == tokenizer.decode(ids(messages))
    assert text(messages) == "".join(token.text for m in messages for token in m.tokens)

    assert not any(m.finish_reason or m.HasField("metrics") or m.HasField("seed") for m in pieces)
    assert (last.finish_reason, last.seed) == (pb.FINISH_REASON_LENGTH, 1)
    assert last.fingerprint == server.text_model.Info(pb.InfoRequest()).fingerprint != ""
    assert (last.metrics.prompt_tokens, last.metrics.generated_tokens) == (len(prompt_ids), 300)


def test_chat_is_generate_after_the_template(server):
    options = {"max_tokens": 20}
    chat = ask(server, messages=[{"role": "user", "content": "Hi"}], options=options)
    plain = ask(server, prompt="user: Hi\nassistant: ", options=options)
    assert ids(chat) == ids(plain)
    assert chat[-1].metrics.prompt_tokens == plain[-1].metrics.prompt_tokens


def test_sampling_options(server):
    def sample(**options):
        return ask(server, prompt="a", options={"max_tokens": 40, **options})

    greedy, picked = ids(sample()), sample(temperature=1)
    assert ids(picked) != greedy
    assert ids(sample(temperature=1, seed=picked[-1].seed)) == ids(picked)
    assert ids(sample(temperature=1, seed=picked[-1].seed + 1)) != ids(picked)
    assert ids(sample(temperature=1, seed=picked[-1].seed, top_k=10**9)) == ids(picked)
    assert ids(sample(temperature=1, top_k=1)) == ids(sample(temperature=1, top_p=1e-6)) == greedy

    stopped = sample(stop_tokens=[greedy[5]])
    assert ids(stopped) == greedy[: greedy.index(greedy[5]) + 1]
    assert (stopped[-1].finish_reason, stopped[-1].tokens[-1].text) == (pb.FINISH_REASON_STOP, "")


@pytest.mark.parametrize("max_tokens", [None, 0, 2**31 - 1])
def test_an_answer_may_fill_the_context(server, max_tokens):
    messages = ask(server, prompt_ids=[7] * 500, options={"max_tokens": max_tokens})
    assert (len(ids(messages)), messages[-1].finish_reason) == (12, pb.FINISH_REASON_LENGTH)


def test_reports_cached_tokens(server):
    cold, warm = (ask(server, prompt_ids=[9] * 200, options={"max_tokens": 1}) for _ in range(2))
    assert cold[-1].metrics.cached_tokens == 0 < warm[-1].metrics.cached_tokens < 200


BAD_REQUESTS = {
    "model": ({"model": "other", "prompt": "a"}, Code.NOT_FOUND, '"tiny"'),
    "both": ({"prompt": "a", "prompt_ids": [1]}, Code.INVALID_ARGUMENT, "not both"),
    "id": ({"prompt_ids": [331]}, Code.INVALID_ARGUMENT, "0 to 330"),
    "nan": ({"prompt": "a", "options": {"top_p": float("nan")}}, Code.INVALID_ARGUMENT, "top_p"),
    "context": ({"prompt": "a" * 600}, Code.INVALID_ARGUMENT, "601 tokens, but the context holds"),
    "5 MiB": ({"prompt": " " * (5 << 20)}, Code.INVALID_ARGUMENT, "context of 512"),
    "9 MiB": ({"prompt": " " * (9 << 20)}, Code.RESOURCE_EXHAUSTED, str(8 << 20)),
    "no messages": ({"messages": []}, Code.INVALID_ARGUMENT, "messages"),
    "many messages": ({"messages": [{}] * 65_537}, Code.INVALID_ARGUMENT, "limit of 65536"),
    "many images": ({"messages": [{"images": [b""] * 1025}]}, Code.INVALID_ARGUMENT, "1025 images"),
    "role": ({"messages": [{"role": "é" * 99}]}, Code.INVALID_ARGUMENT, "messages[0].role"),
    "image": ({"messages": [{"role": "user", "images": [b""]}]}, Code.INVALID_ARGUMENT, "images"),
}


@pytest.mark.parametrize(("fields", "code", "fragment"), BAD_REQUESTS.values(), ids=BAD_REQUESTS)
def test_a_bad_request_fails_alone(server, fields, code, fragment):
    neighbour = start(server, prompt="a", options={"max_tokens": 50})
    with pytest.raises(grpc.RpcError) as error:
        ask(server, **fields)
    assert error.value.code() == code
    assert fragment in error.value.details()
    assert len(ids(neighbour)) == 50


def test_concurrent_streams_give_their_solo_output(server):
    requests = [
        {"prompt": f"n{i}", "options": {"max_tokens": 8, "temperature": 1, "seed": i}}
        for i in range(20)
    ]
    solo = [ids(ask(server, **request)) for request in requests]
    calls = [start(server, **request) for request in requests * 10]
    for call in calls[::3]:
        call.cancel()
    kept = [i for i in range(len(calls)) if i % 3]
    assert [ids(calls[i]) for i in kept] == [solo[i % len(solo)] for i in kept]


def test_a_cancel_or_a_deadline_frees_the_only_slot(tmp_path):
    with serve(*endless_model(tmp_path), "--max-running", 1) as server:
        running = start(server, prompt="a")
        next(running)
        with pytest.raises(grpc.RpcError) as error:
            ask(server, prompt="queued", timeout=0.2)
        assert error.value.code() == Code.DEADLINE_EXCEEDED
        running.cancel()
        assert len(ids(ask(server, prompt="b", options={"max_tokens": 3}))) == 3


def test_a_model_without_a_tokenizer_takes_ids():
    with serve(TINY_MODELS / "qwen3", "--random-weights") as server:
        assert len(ids(ask(server, prompt_ids=[1, 2], options={"max_tokens": 1}))) == 1
        with pytest.raises(grpc.RpcError, match="prompt_ids") as error:
            ask(server, prompt="a")
        assert error.value.code() == Code.FAILED_PRECONDITION


def test_the_default_model_answers_and_runs_the_manual_s_example():
    with serve(default_model(), "--tp", 2) as server:
        question = {"role": "user", "content": "What is the capital of France?"}
        messages = ask(server, messages=[question], options={"max_tokens": 200})
        assert "Paris" in text(messages)
        assert "<|im_end|>" not in text(messages)
        assert messages[-1].finish_reason == pb.FINISH_REASON_STOP

        (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.S)
        program = example.replace("127.0.0.1:50051", server.address)
        output = subprocess.check_output([sys.executable, "-c", program], text=True)
        assert output.startswith(text(messages))
