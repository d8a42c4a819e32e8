"""The methods of the gRPC API, through a grpcio client and real `lockstep serve` processes."""

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from tokenizers import Tokenizer

from tests.support.cluster import serve
from tests.support.grpc_calls import ask, ids, metrics, refusal, start, text
from tests.support.paths import TINY_MODELS
from tests.support.protos import backend_pb2
from tests.support.protos import text_model_pb2 as pb
from tests.support.text_models import default_model, tiny_text_model

Code = grpc.StatusCode


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_text_model(tmp_path_factory.mktemp("api"))


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, "--tp", 2, "--threads", 1) as server:
        yield server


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
    assert (info.num_query_heads, info.num_kv_heads, info.head_dim) == (6, 2, 10)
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


@pytest.mark.parametrize("max_tokens", [None, 0, 2**31 - 1])
def test_an_answer_may_fill_the_context(server, max_tokens):
    messages = ask(server, prompt_ids=[7] * 500, options={"max_tokens": max_tokens})
    assert (len(ids(messages)), messages[-1].finish_reason) == (12, pb.FINISH_REASON_LENGTH)


def test_classify_gives_each_prompt_its_next_token_and_logits(server):
    prompts = ["one", "two" * 40, "three"]
    request = pb.ClassifyRequest(prompts=prompts, options={"logits": True, "logprobs": 1})
    results = list(server.text_model.Classify(request))
    assert [result.index for result in results] == [0, 1, 2]
    for prompt, result in zip(prompts, results, strict=True):
        (alone,) = ask(server, prompt=prompt, options={"max_tokens": 1, "logprobs": 1})
        assert result.token == alone.tokens[0]
        logits = np.array(result.logits)
        assert (logits.size, logits.argmax()) == (331, result.token.id)
        expected = logits.max() - np.log(np.exp(logits).sum())
        assert result.token.logprobs.chosen.logprob == pytest.approx(expected, abs=1e-4)

    request = pb.ClassifyRequest(prompt_ids=[{"ids": [1]}], options={"logit_bias": {64: 1000}})
    assert list(server.text_model.Classify(request)) == [
        pb.ClassifyResponse(token={"id": 64, "text": "a"})
    ]


def test_each_prompt_of_a_batch_gets_its_solo_answer_or_error(server):
    options = {"max_tokens": 9, "temperature": 1, "seed": 3}
    request = pb.BatchGenerateRequest(prompts=["one", " " * (5 << 20), "two"], options=options)
    one, huge, two = server.text_model.BatchGenerate(request).results
    for prompt, result in (("one", one), ("two", two)):
        alone = ask(server, prompt=prompt, options=options)
        assert (ids([result.answer]), result.answer.text) == (ids(alone), text(alone))
        assert (result.answer.finish_reason, result.answer.seed) == (pb.FINISH_REASON_LENGTH, 3)
        assert not result.HasField("error")
    assert (huge.error.code, ids([huge.answer])) == (Code.INVALID_ARGUMENT.value[0], [])
    assert "context of 512" in huge.error.message

    request = pb.BatchGenerateRequest(prompt_ids=[{"ids": [1]}] * 2, options={"max_tokens": 1})
    assert (
        len({result.answer.seed for result in server.text_model.BatchGenerate(request).results})
        == 2
    )


def test_inspect_attention_gives_a_message_for_each_layer(server, folder):
    def inspect(**fields):
        return list(server.text_model.InspectAttention(pb.InspectAttentionRequest(**fields)))

    def array(heads):
        return np.array([head.values for head in heads]).reshape(len(heads), -1, 10)

    layers = inspect(prompt="abc")
    assert [(m.layer, m.num_layers, m.model_type) for m in layers] == [
        (0, 2, "llama"),
        (1, 2, "llama"),
    ]
    prefix = Tokenizer.from_file(str(folder / "tokenizer.json")).encode("a").ids
    for whole, part in zip(layers, inspect(prompt_ids=prefix, keys_only=True), strict=True):
        assert (
            array(whole.keys).shape
            == (whole.num_kv_heads, whole.seq_len, whole.head_dim)
            == (2, 4, 10)
        )
        assert array(whole.queries).shape == (whole.num_query_heads, 4, 10) == (6, 4, 10)
        assert (part.num_query_heads, len(part.queries)) == (0, 0)
        assert np.array_equal(array(part.keys), array(whole.keys)[:, :2])


def test_tokenize_and_detokenize_agree_with_tokenizers(server, folder):
    def tokenize(**fields):
        return server.text_model.Tokenize(pb.TokenizeRequest(**fields))

    def detokenize(tokens, **fields):
        return server.text_model.Detokenize(pb.DetokenizeRequest(ids=tokens, **fields)).text

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = "Grüße 🌍" * 100  # Longer than the context.
    tokens = tokenize(prompt=prompt, with_pieces=True)
    assert tokens.ids == tokenizer.encode(prompt).ids
    assert b"".join(tokens.pieces) == b"<s>" + prompt.encode()
    assert tokenize(prompt=prompt, add_special_tokens=False) == pb.TokenizeResponse(
        ids=tokens.ids[1:]
    )
    assert detokenize(tokens.ids) == "<s>" + prompt
    assert detokenize(tokens.ids[:-1], skip_special_tokens=True) == tokenizer.decode(
        tokens.ids[:-1]
    )

    messages = [{"role": "user", "content": "Hi"}]
    assert detokenize(tokenize(messages=messages).ids) == "<s>user: Hi\nassistant: "
    closed = tokenize(messages=messages, add_generation_prompt=False, add_special_tokens=True)
    assert detokenize(closed.ids) == "<s><s>user: Hi\n"


def test_metrics_sum_the_requests_and_keep_the_last(server):
    before = metrics(server)
    cold = ask(server, prompt_ids=[9] * 200, options={"max_tokens": 2})[-1].metrics
    warm = ask(server, prompt_ids=[9] * 200, options={"stop_tokens": range(331)})[-1].metrics
    refusal(ask, server, prompt_ids=[331])
    after = metrics(server)
    names = [field.name for field in after.DESCRIPTOR.fields if field.name != "last"]
    assert {name: getattr(after, name) - getattr(before, name) for name in names} == {
        "open_requests": 0,
        "stop_requests": 1,
        "length_requests": 1,
        "tool_call_requests": 0,
        "cancelled_requests": 0,
        "failed_requests": 1,
        "prompt_tokens": 400,
        "cached_tokens": 192,
        "generated_tokens": 3,
    }
    assert (cold.cached_tokens, after.last) == (0, warm)
    assert cold.peak_memory_bytes >= cold.active_memory_bytes > 0


BAD_CALLS = {
    "no prompts": ("Classify", {}, "prompts is empty"),
    "one bad prompt": ("Classify", {"prompt_ids": [{"ids": [1]}, {}]}, "prompts[1]"),
    "longer answer": ("Classify", {"prompts": ["a"], "options": {"max_tokens": 2}}, "max_tokens"),
    "both prompts": ("BatchGenerate", {"prompts": ["a"], "prompt_ids": [{}]}, "not both"),
    "shared option": ("BatchGenerate", {"prompts": ["a"], "options": {"min_p": 2}}, "min_p"),
    "both to inspect": ("InspectAttention", {"prompt": "a", "prompt_ids": [1]}, "not both"),
    "both to tokenize": ("Tokenize", {"prompt": "a", "messages": [{}]}, "not both"),
    "id": ("Detokenize", {"ids": [331]}, "0 to 330"),
    "thinking": ("Generate", {"prompt": "a", "options": {"thinking": 9}}, "thinking"),
    "tool_use": ("Chat", {"messages": [{"role": "user"}], "tool_use": 9}, "tool_use"),
}


def call(server, method, **fields):
    response = getattr(server.text_model, method)(getattr(pb, f"{method}Request")(**fields))
    return list(response) if isinstance(response, grpc.Call) else response


@pytest.mark.parametrize(("method", "fields", "fragment"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_bad_call_names_its_fault(server, method, fields, fragment):
    code, details = refusal(call, server, method, **fields)
    assert code == Code.INVALID_ARGUMENT
    assert fragment in details


@pytest.mark.parametrize(
    "method", pb.DESCRIPTOR.services_by_name["TextModel"].methods_by_name.keys()
)
def test_every_method_looks_its_model_up(server, method):
    assert refusal(call, server, method, model="other")[0] == Code.NOT_FOUND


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
    actual, details = refusal(ask, server, **fields)
    assert actual == code
    assert fragment in details
    assert len(ids(neighbour)) == 50


def test_concurrent_streams_give_their_solo_output(server):
    requests = [
        {"prompt": f"n{i}", "options": {"max_tokens": 8, "temperature": 1, "seed": i}}
        for i in range(20)
    ]
    solo = [ids(ask(server, **request)) for request in requests]
    calls = [start(server, **request) for request in requests * 10]
    for doomed in calls[::3]:
        doomed.cancel()
    kept = [i for i in range(len(calls)) if i % 3]
    assert [ids(calls[i]) for i in kept] == [solo[i % len(solo)] for i in kept]


def test_a_model_without_a_tokenizer_takes_ids():
    with serve(TINY_MODELS / "qwen3", "--random-weights") as server:
        assert len(ids(ask(server, prompt_ids=[1, 2], options={"max_tokens": 1}))) == 1
        with pytest.raises(grpc.RpcError, match="prompt_ids") as error:
            ask(server, prompt="a")
        assert error.value.code() == Code.FAILED_PRECONDITION


def test_the_default_model_answers():
    with serve(default_model(), "--tp", 2) as server:
        question = {"role": "user", "content": "What is the capital of France?"}
        messages = ask(server, messages=[question], options={"max_tokens": 200})
        assert "Paris" in text(messages)
        assert "<|im_end|>" not in text(messages)
        assert messages[-1].finish_reason == pb.FINISH_REASON_STOP
