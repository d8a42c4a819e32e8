"""The package's client against a real server, with the bare stubs as the reference."""

import grpc
import pytest
from lockstep import Options, TextModel
from lockstep.v1 import text_model_pb2 as pb

from tests.support.certificates import make_certificate
from tests.support.cluster import HANG_GUARD, serve, wait_until
from tests.support.text_models import byte_tokenizer, tiny_agent_model

MESSAGES = [{"role": "user", "content": "Hi"}]
DRAW = {"max_tokens": 40, "temperature": 0.9, "seed": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_agent_model(tmp_path_factory.mktemp("client"), max_position_embeddings=100_000)


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, "--threads", 1, "--stream-interval", 0) as server:
        yield server


@pytest.fixture
def model(server):
    with TextModel(server.address, timeout=HANG_GUARD) as model:
        yield model


def ids(answer):
    return [token.id for token in answer.tokens]


def test_the_options_are_those_of_the_proto():
    assert set(Options.__annotations__) == set(pb.GenerateOptions.DESCRIPTOR.fields_by_name)


def test_a_result_is_the_whole_stream_in_one_message(server, model):
    bare = list(server.text_model.Generate(pb.GenerateRequest(prompt="Once", options=DRAW)))
    stream = model.generate("Once", **DRAW)
    first = next(stream)
    answer = stream.result()
    assert ids(answer) == [token for message in bare for token in ids(message)]
    assert answer.text == "".join(message.text for message in bare)
    assert answer.text.startswith(first.text)
    assert (answer.finish_reason, answer.seed) == (pb.FINISH_REASON_LENGTH, 3)
    assert answer.metrics.generated_tokens == 40
    assert stream.result() == answer


def test_a_prompt_is_text_or_ids(model):
    prompt = model.tokenize("Once")
    assert prompt == byte_tokenizer().encode("Once").ids
    assert model.tokenize("Once", add_special_tokens=False) == prompt[1:]
    assert model.detokenize(prompt, skip_special_tokens=True) == "Once"
    expected = ids(model.generate("Once", **DRAW).result())
    assert ids(model.generate(prompt, **DRAW).result()) == expected
    for prompts in (["Once", "x"], [prompt, [1]]):
        assert ids(model.batch_generate(prompts, **DRAW)[0].answer) == expected
        assert model.classify(prompts, temperature=0.9, seed=3)[0].token.id == expected[0]
    layers = list(model.inspect_attention(prompt, keys_only=True))
    assert len(layers) == model.info().num_layers
    assert (layers[0].seq_len, len(layers[0].queries)) == (5, 0)


def test_chat_renders_tools_and_the_templates_variables(model):
    tools = [{"name": "look_up", "parameters_json": '{"type": "object"}'}]
    how = {"tools": tools, "template_kwargs": {"enable_thinking": True}}
    prompt = model.tokenize_chat(MESSAGES, **how)
    assert "look_up" in model.detokenize(prompt)
    assert model.detokenize(prompt).endswith("user: Hi\nassistant: <think>")
    answer = model.chat(MESSAGES, thinking="capture", **how, **DRAW).result()
    assert ids(answer) == ids(model.generate(prompt, **DRAW).result())
    assert answer.reasoning


def test_closing_or_dropping_a_stream_cancels_it(model):
    before = model.metrics().cancelled_requests
    with model.generate("a") as stream:
        next(stream)
    next(model.generate("a"))
    wait_until(lambda: model.metrics().cancelled_requests == before + 2, "both are cancelled")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.generate("a", max_token=1), TypeError, "unknown option: max_token"),
        (lambda m: m.generate("a", stop_strings="end"), TypeError, "a list of strings"),
        (lambda m: m.generate("a", thinking="loud"), ValueError, "show, hide or capture"),
        (lambda m: m.generate(b"a"), TypeError, "not bytes"),
        (lambda m: m.classify("ab"), TypeError, "a list of prompts"),
        (lambda m: m.classify(["a", [1]]), ValueError, "all text or all token ids"),
        (lambda m: m.chat("Hi"), TypeError, "`messages` must be a list"),
        (lambda m: m.generate("a", top_k=-1).result(), grpc.RpcError, "INVALID_ARGUMENT"),
    ],
)
def test_a_mistake_is_named(model, call, error, message):
    with pytest.raises(error, match=message):
        call(model)


def test_the_models_name_and_the_timeout_reach_the_server(server):
    with TextModel(server.address, "other") as model, pytest.raises(grpc.RpcError, match="other"):
        model.info()
    with (
        TextModel(server.address, timeout=0.05) as model,
        pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"),
    ):
        model.generate("a").result()


def test_keys_and_tls(folder, tmp_path, monkeypatch):
    certificate, key = make_certificate(tmp_path, "server")
    (tmp_path / "user").write_text("user-key\n")
    (tmp_path / "admin").write_text("admin-key\n")
    flags = ["--tls-cert", certificate, "--tls-key", key]
    flags += ["--api-key-file", tmp_path / "user", "--admin-key-file", tmp_path / "admin"]
    with serve(folder, *flags, ca=certificate) as server:

        def connect(**how):
            return TextModel(server.address, tls_ca_file=certificate, timeout=HANG_GUARD, **how)

        with connect() as model, pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            model.info()
        monkeypatch.setenv("LOCKSTEP_API_KEY", "\ufeffuser-key\r\nanother\r\n")
        with connect() as model:
            assert model.generate("a", max_tokens=1).result().tokens
        with connect(api_key="admin-key") as model:
            assert model.unload()
