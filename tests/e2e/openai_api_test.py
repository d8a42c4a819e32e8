"""The OpenAI front on a real model, through the official client. gRPC is the reference."""

import json

import openai
import pytest
from tokenizers import Tokenizer

from tests.support.cluster import serve
from tests.support.grpc_calls import ask
from tests.support.http_clients import get, openai_client, post
from tests.support.protos import text_model_pb2 as pb
from tests.support.text_models import tiny_agent_model

# The package marks /v1/completions so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

NAME = "acme/tiny model"
CONTEXT = 128
TEXT, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hi"}]
BASE = {TEXT: {"prompt": "Hi", "max_tokens": 2}, CHAT: {"messages": HELLO, "max_tokens": 2}}
TOOL = {"type": "function", "function": {"name": "f"}}
EOS = 40


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tiny_agent_model(tmp_path_factory.mktemp("openai"))
    defaults = {"temperature": 1.5, "top_k": 50, "eos_token_id": EOS}
    (folder / "generation_config.json").write_text(json.dumps(defaults))
    return folder


@pytest.fixture(scope="module")
def tokenizer(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, "--model-name", NAME, "--context", CONTEXT, "--threads", 1) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with openai_client(server) as client:
        yield client


@pytest.fixture(scope="module")
def chat(server):
    with openai_client(server, strict=True) as client:
        yield lambda **fields: client.chat.completions.create(
            **{"model": NAME, "messages": HELLO} | fields
        )


@pytest.fixture(scope="module")
def complete(client):
    return lambda prompt="Hi", **fields: client.completions.create(
        model=NAME, prompt=prompt, **fields
    )


def over_grpc(server, options, **fields):
    """The whole stream as one message."""
    messages = ask(server, options=options, **fields)
    whole = type(messages[0])()
    for message in messages:
        whole.MergeFrom(message)
    whole.text = "".join(message.text for message in messages)
    whole.reasoning = "".join(message.reasoning for message in messages)
    return whole


def scores(tokens):
    return [token.logprobs.chosen.logprob for token in tokens]


def spelled(piece):
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in piece)


def test_lists_and_retrieves_a_model_whose_id_has_a_slash(server, client):
    (model,) = client.models.list().data
    assert (model.id, model.object, model.max_model_len) == (NAME, "model", CONTEXT)
    assert client.models.retrieve(NAME) == model
    assert get(server, "/v1/models/acme/tiny%20model?x=1").json()["id"] == NAME
    with pytest.raises(openai.NotFoundError) as refusal:
        client.models.retrieve("acme/other")
    assert refusal.value.code == "model_not_found"


@pytest.mark.parametrize("path", [TEXT, CHAT])
def test_model_is_optional_but_must_be_served(server, path):
    assert post(server, path, BASE[path]).json()["model"] == NAME
    reply = post(server, path, BASE[path] | {"model": "other"})
    assert (reply.status, reply.error["param"]) == (404, "model")
    assert NAME in reply.error["message"]


# The fields of HTTP, and what they mean over gRPC. Each changes the answer.
OPTIONS = [
    ({"temperature": 0}, {"temperature": 0}),
    ({"temperature": 0.3}, {"temperature": 0.3}),
    ({"top_p": 0.4}, {"top_p": 0.4}),
    ({"top_p": 0}, {"temperature": 0}),
    ({"top_k": 3}, {"top_k": 3}),
    ({"top_k": -1}, {"top_k": 0}),
    ({"top_k": 10**6}, {"top_k": 0}),
    ({"min_p": 0.7}, {"min_p": 0.7}),
    ({"seed": -5}, {"seed": 2**64 - 5}),
    ({"seed": 2**64 - 1}, {"seed": 2**64 - 1}),
    ({"repetition_penalty": 5}, {"repeat_penalty": 5}),
    ({"presence_penalty": -2}, {"presence_penalty": -2}),
    ({"frequency_penalty": -2}, {"frequency_penalty": -2}),
    ({"logit_bias": {"7": 100}}, {"logit_bias": {7: 100}}),
    (
        {"logit_bias": {"7": 100}, "stop_token_ids": [7], "min_tokens": 3},
        {"logit_bias": {7: 100}, "stop_tokens": [7], "min_tokens": 3},
    ),
    ({"logit_bias": {EOS: 100}}, {"logit_bias": {EOS: 100}}),
    (
        {"logit_bias": {EOS: 100}, "ignore_eos": True},
        {"logit_bias": {EOS: 100}, "ignore_eos": True},
    ),
]


@pytest.mark.parametrize(("fields", "options"), [({}, {}), *OPTIONS], ids=str)
def test_options_mean_what_they_do_over_grpc(server, complete, chat, fields, options):
    shared = {"seed": 3, "max_tokens": 40, "logprobs": 0}
    expected = over_grpc(server, shared | options, prompt="Hi")
    assert (expected.tokens != over_grpc(server, shared, prompt="Hi").tokens) == bool(fields)
    answer = complete(**shared, extra_body=fields)
    (choice,) = answer.choices
    assert choice.text == expected.text
    assert choice.logprobs.token_logprobs == scores(expected.tokens)
    assert f"FINISH_REASON_{choice.finish_reason.upper()}" == pb.FinishReason.Name(
        expected.finish_reason
    )
    assert answer.system_fingerprint == expected.fingerprint

    expected = over_grpc(
        server, shared | options | {"thinking": "THINKING_CAPTURE"}, messages=HELLO
    )
    (choice,) = chat(seed=3, max_tokens=40, logprobs=True, extra_body=fields).choices
    assert choice.message.content == expected.text
    assert [entry.logprob for entry in choice.logprobs.content] == scores(expected.tokens)


def test_default_lengths_and_explicit_nulls(server, complete, chat):
    endless = {"ignore_eos": True}
    plain = complete(seed=1, extra_body=endless)
    assert (plain.usage.completion_tokens, plain.choices[0].logprobs) == (16, None)
    nulls = dict.fromkeys(
        [
            "temperature",
            "top_p",
            "top_k",
            "max_tokens",
            "n",
            "stop",
            "suffix",
            "model",
            "unheard_of",
        ]
    )
    assert complete(seed=1, extra_body=endless | nulls).choices == plain.choices
    assert chat(extra_body=endless).usage.total_tokens == CONTEXT
    limited = chat(max_tokens=9, max_completion_tokens=3, extra_body=endless)
    assert (limited.usage.completion_tokens, limited.choices[0].finish_reason) == (3, "length")
    limited = complete(max_tokens=9, extra_body=endless | {"max_completion_tokens": 3})
    assert limited.usage.completion_tokens == 3


def test_choices_go_by_prompt_and_then_by_seed(complete, chat, tokenizer):
    prompts = ["One", "Another"]
    alone = [complete(prompt, seed=seed) for prompt in prompts for seed in (5, 6, 7)]
    texts = [answer.choices[0].text for answer in alone]
    assert len(set(texts)) == 6
    for given in (prompts, [tokenizer.encode(prompt).ids for prompt in prompts]):
        answer = complete(given, n=3, seed=5)
        assert [(c.index, c.text) for c in answer.choices] == list(enumerate(texts))
        assert answer.usage.prompt_tokens == 4 + 8
        assert answer.usage.completion_tokens == sum(a.usage.completion_tokens for a in alone)
    streamed = [""] * 6
    for chunk in complete(prompts, n=3, seed=5, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].text
    assert streamed == texts
    assert complete(tokenizer.encode("One").ids, seed=5).choices[0].text == texts[0]

    messages = [chat(seed=seed, max_tokens=8).choices[0].message for seed in (-1, 0)]
    assert [choice.message for choice in chat(seed=-1, n=2, max_tokens=8).choices] == messages
    assert (
        len({choice.text for choice in complete(n=4, extra_body={"min_tokens": 16}).choices}) == 4
    )


def test_echo_scores_the_prompt_as_lm_eval_asks(server, complete, tokenizer):
    ids = tokenizer.encode("naïve €").ids
    options = {"max_tokens": 1, "temperature": 0, "logprobs": 2, "prompt_logprobs": 2}
    expected = over_grpc(server, options, prompt_ids=ids)
    scored = [*expected.prompt_tokens[1:], *expected.tokens]
    (choice,) = complete([ids], echo=True, logprobs=2, max_tokens=1, temperature=0, seed=1).choices
    assert choice.text == "<s>naïve €" + expected.text
    assert choice.logprobs.token_logprobs == [None, *scores(scored)]
    assert choice.logprobs.tokens == ["<s>", *(spelled(t.logprobs.chosen.piece) for t in scored)]
    assert choice.logprobs.tokens[3:5] == ["bytes:\\xc3", "bytes:\\xaf"]
    assert choice.logprobs.text_offset == [0, 3, 4, 5, 5, 6, 7, 8, 9, 9, 9, 10]
    assert choice.logprobs.top_logprobs == [None] + [
        {spelled(c.piece): c.logprob for c in reversed([*t.logprobs.top, t.logprobs.chosen])}
        for t in scored
    ]


def test_echo_of_text_is_that_text(complete, tokenizer):
    answer = complete("aé", seed=2).choices[0].text
    assert complete("aé", seed=2, echo=True).choices[0].text == "aé" + answer
    ids = tokenizer.encode("aé").ids
    (choice,) = complete(ids, seed=2, echo=True).choices
    assert (choice.text, choice.logprobs) == ("<s>aé" + answer, None)

    alone = complete("aé", echo=True, logprobs=0, max_tokens=0)
    (choice,) = alone.choices
    assert (choice.text, choice.finish_reason) == ("aé", "length")
    assert choice.logprobs.text_offset == [0, 0, 1, 1]
    assert (alone.usage.prompt_tokens, alone.usage.completion_tokens) == (4, 0)


def test_streamed_logprobs_join_to_the_whole(complete):
    fields = {"prompt": "aé", "seed": 4, "echo": True, "logprobs": 3, "max_tokens": 30}
    (whole,) = complete(**fields).choices
    pieces = [chunk.choices[0] for chunk in complete(**fields, stream=True)]
    assert "".join(piece.text for piece in pieces) == whole.text
    assert [piece.finish_reason for piece in pieces if piece.finish_reason] == [whole.finish_reason]
    for key, values in whole.logprobs:
        assert [v for p in pieces if p.logprobs for v in getattr(p.logprobs, key)] == values


def test_chat_logprobs_have_bytes_and_round_trip(server, chat):
    expected = over_grpc(server, {"seed": 8, "max_tokens": 20, "logprobs": 20}, messages=HELLO)

    def entry(candidate):
        piece = candidate.piece
        return {"token": spelled(piece), "logprob": candidate.logprob, "bytes": list(piece)}

    entries = [
        entry(token.logprobs.chosen) | {"top_logprobs": list(map(entry, token.logprobs.top))}
        for token in expected.tokens
    ]
    fields = {"seed": 8, "max_tokens": 20, "logprobs": True, "top_logprobs": 20}
    assert [e.model_dump() for e in chat(**fields).choices[0].logprobs.content] == entries
    pieces = [chunk.choices[0].logprobs for chunk in chat(**fields, stream=True)]
    assert [e.model_dump() for piece in pieces if piece for e in piece.content] == entries


@pytest.mark.parametrize("path", [TEXT, CHAT])
def test_include_usage_ends_with_finish_then_usage_then_done(server, path):
    body = BASE[path] | {"max_tokens": 9, "ignore_eos": True, "seed": 1}
    usage = post(server, path, body).json()["usage"]
    body |= {"stream": True}
    *_, finish, done = post(server, path, body).events()
    assert ("usage" in finish, done) == (False, "[DONE]")

    body |= {"stream_options": {"include_usage": True}}
    *pieces, finish, last, done = post(server, path, body).events()
    assert {(piece["choices"][0]["finish_reason"], piece["usage"]) for piece in pieces} == {
        (None, None)
    }
    assert (finish["choices"][0]["finish_reason"], finish["usage"]) == ("length", None)
    assert (last["choices"], last["usage"], done) == ([], usage, "[DONE]")
    assert {piece["id"] for piece in pieces} == {last["id"]}


def test_usage_counts_cached_tokens_unless_salted(complete):
    def cached(**extra):
        fields = {"stream": True, "stream_options": {"include_usage": True}, "extra_body": extra}
        *_, last = complete("z" * 70, max_tokens=1, **fields)
        return last.usage.prompt_tokens_details.cached_tokens

    assert [cached(), cached(), cached(cache_salt="secret")] == [0, 64, 0]


def test_thinking_budget_closes_the_thought(server, chat):
    extra = {"chat_template_kwargs": {"enable_thinking": True}, "thinking_token_budget": 3}
    answer = chat(max_tokens=6, logit_bias={"64": 100}, extra_body=extra)
    message = answer.choices[0].message
    assert (message.reasoning_content, message.content) == ("aaa", "aa")
    assert answer.usage.completion_tokens_details.reasoning_tokens == 3


@pytest.mark.parametrize("stream", [False, True])
def test_past_the_context_is_refused_with_the_limit_and_both_counts(complete, chat, stream):
    with pytest.raises(openai.BadRequestError) as refusal:
        complete([1] * 10, max_tokens=125, stream=stream)
    assert (refusal.value.code, refusal.value.param) == ("context_length_exceeded", "max_tokens")
    assert all(number in refusal.value.message for number in (" 128 ", " 10 ", " 125"))
    with pytest.raises(openai.BadRequestError, match="max_completion_tokens is 125") as refusal:
        chat(max_completion_tokens=125, stream=stream)
    assert refusal.value.param == "max_completion_tokens"
    with pytest.raises(openai.BadRequestError) as refusal:
        complete("x" * 200, stream=stream)
    assert (refusal.value.code, refusal.value.param) == ("context_length_exceeded", "prompt")
    assert complete([1] * 10, max_tokens=118).choices


def user_says(content):
    return {"messages": [{"role": "user", "content": content}]}


BAD_VALUES = [
    (TEXT, {"top_k": 0.5}, "top_k"),
    (TEXT, {"top_k": -2}, "top_k"),
    (TEXT, {"top_p": 1.5}, "top_p"),
    (TEXT, {"min_p": 2}, "min_p"),
    (TEXT, {"temperature": -1}, "temperature"),
    (TEXT, {"temperature": "hot"}, "temperature"),
    (TEXT, {"temperature": 1e60}, "temperature"),
    (TEXT, {"seed": 2**64}, "seed"),
    (TEXT, {"n": 0}, "n"),
    (TEXT, {"max_tokens": -1}, "max_tokens"),
    (TEXT, {"max_tokens": 2**40}, "max_tokens"),
    (TEXT, {"max_completion_tokens": 999}, "max_completion_tokens"),
    (TEXT, {"min_tokens": 3}, "min_tokens"),
    (TEXT, {"stream": "yes"}, "stream"),
    (TEXT, {"stream_options": []}, "stream_options"),
    (TEXT, {"logprobs": 21}, "logprobs"),
    (TEXT, {"logprobs": True}, "logprobs"),
    (TEXT, {"repetition_penalty": -1}, "repetition_penalty"),
    (TEXT, {"logit_bias": {"x": 1}}, "logit_bias"),
    (TEXT, {"logit_bias": {"1": 101}}, "logit_bias"),
    (TEXT, {"logit_bias": {"9999": 1}}, "logit_bias"),
    (TEXT, {"stop": ["a", 1]}, "stop[1]"),
    (TEXT, {"stop_token_ids": [9999]}, "stop_token_ids"),
    (TEXT, {"prompt": None}, "prompt"),
    (TEXT, {"prompt": []}, "prompt"),
    (TEXT, {"prompt": {}}, "prompt"),
    (TEXT, {"prompt": [1, "a"]}, "prompt[1]"),
    (TEXT, {"prompt": [[1], [9999]]}, "prompt"),
    (CHAT, {"messages": None}, "messages"),
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": ["Hi"]}, "messages[0]"),
    (CHAT, {"messages": [{"content": "Hi"}]}, "messages[0].role"),
    (CHAT, {"messages": [{"role": "robot", "content": "Hi"}]}, "messages"),
    (CHAT, user_says(None), "messages[0].content"),
    (CHAT, {"max_tokens": 0}, "max_tokens"),
    (CHAT, {"top_logprobs": 2}, "top_logprobs"),
    (CHAT, {"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
    (CHAT, {"thinking_token_budget": 0}, "thinking_token_budget"),
    (CHAT, {"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs"),
    (
        CHAT,
        {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": True}},
        "reasoning_effort",
    ),
    (CHAT, {"tools": [{"type": "function"}]}, "tools[0].function"),
]
STRICT_TOOL = {"type": "function", "function": {"name": "f", "strict": True}}
LACKING = [
    (TEXT, {"suffix": "end"}, "suffix"),
    (TEXT, {"best_of": 3}, "best_of"),
    (TEXT, {"use_beam_search": True}, "use_beam_search"),
    (TEXT, {"guided_regex": "a+"}, "guided_regex"),
    (TEXT, {"add_special_tokens": False}, "add_special_tokens"),
    (TEXT, {"temprature": 0}, "temprature"),
    (CHAT, {"response_format": {"type": "json_schema", "json_schema": {}}}, "response_format"),
    (CHAT, {"response_format": {"type": "json_object"}}, "response_format"),
    (CHAT, {"structured_outputs": {"choice": ["a"]}}, "structured_outputs"),
    (CHAT, {"tools": [TOOL], "tool_choice": "required"}, "tool_choice"),
    (CHAT, {"tools": [TOOL], "tool_choice": TOOL}, "tool_choice"),
    (CHAT, {"tools": [STRICT_TOOL]}, "tools[0].function.strict"),
    (CHAT, {"tools": [{"type": "custom", "custom": {}}]}, "tools[0].type"),
    (CHAT, {"functions": [TOOL["function"]]}, "functions"),
    (CHAT, {"audio": {"voice": "alloy"}}, "audio"),
    (CHAT, {"modalities": ["text", "audio"]}, "modalities"),
    (CHAT, {"reasoning_effort": "low"}, "reasoning_effort"),
    (CHAT, {"messages": [*HELLO, {"role": "assistant", "prefix": True}]}, "messages[1].prefix"),
    (CHAT, {"echo": True}, "echo"),
    (CHAT, user_says([{"type": "input_audio"}]), "messages[0].content[0].type"),
]


@pytest.mark.parametrize(("path", "fields", "param"), BAD_VALUES + LACKING, ids=str)
def test_a_refused_field_is_named_and_the_next_request_is_served(server, path, fields, param):
    reply = post(server, path, BASE[path] | fields)
    error = reply.error
    assert (reply.status, error["type"], error["param"]) == (400, "invalid_request_error", param)
    assert param in error["message"]
    assert post(server, path, BASE[path]).status == 200


@pytest.mark.parametrize("path", [TEXT, CHAT])
def test_the_refusal_of_prompt_logprobs_says_what_to_send(server, path):
    error = post(server, path, BASE[path] | {"prompt_logprobs": 0}).error
    assert error["param"] == "prompt_logprobs"
    assert "echo with logprobs" in error["message"]


@pytest.mark.parametrize("path", [TEXT, CHAT])
def test_fields_that_change_nothing_pass(server, path):
    body = BASE[path] | {"seed": 1}
    neutral = {
        "user": "u",
        "metadata": {"a": "b"},
        "store": True,
        "response_format": {"type": "text"},
        "modalities": ["text"],
        "suffix": "",
        "best_of": 1,
        "n": 1.0,
        "use_beam_search": False,
        "length_penalty": 1.0,
        "skip_special_tokens": True,
        "stop": [],
        "logprobs": False,
    }
    expected = post(server, path, body).json()["choices"]
    assert post(server, path, body | neutral).json()["choices"] == expected
    with_bom = b"\xef\xbb\xbf" + json.dumps(body, indent=1).replace("\n", "\r\n").encode()
    assert post(server, path, with_bom).json()["choices"] == expected


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"prompt": "\xff"}', b'{"prompt": "\\ud800"}']
)
def test_a_body_that_is_no_json_object_is_refused(server, body):
    reply = post(server, TEXT, body)
    assert reply.status == 400
    assert "JSON" in reply.error["message"]


def test_tokenizes_and_detokenizes_as_vllm(server, tokenizer):
    text = "é" * 100  # Past the context.
    ids = tokenizer.encode(text).ids
    assert post(server, "/tokenize", {"prompt": text, "model": NAME}).json() == {
        "count": 201,
        "max_model_len": CONTEXT,
        "tokens": ids,
        "token_strs": None,
    }
    body = {"prompt": "aé", "add_special_tokens": False, "return_token_strs": True}
    assert post(server, "/tokenize", body).json()["token_strs"] == [
        "a",
        "bytes:\\xc3",
        "bytes:\\xa9",
    ]
    assert post(server, "/detokenize", {"tokens": ids}).json() == {"prompt": "<s>" + text}
    body = {"tokens": ids, "skip_special_tokens": True}
    assert post(server, "/detokenize", body).json() == {"prompt": text}

    for path, body, param in [
        ("/tokenize", {}, "prompt"),
        ("/tokenize", {"prompt": "a", "messages": HELLO}, "prompt"),
        ("/tokenize", {"prompt": "a", "tools": [TOOL]}, "tools"),
        ("/detokenize", {"tokens": [9999]}, "tokens"),
    ]:
        reply = post(server, path, body)
        assert (reply.status, reply.error["param"]) == (400, param)


def test_tokenizes_messages_as_chat_would(server, chat, tokenizer):
    def rendered(**fields):
        ids = post(server, "/tokenize", {"messages": HELLO} | fields).json()["tokens"]
        return tokenizer.decode(ids, skip_special_tokens=False)

    assert rendered(add_generation_prompt=False) == "<s>user: Hi\n"
    assert rendered(chat_template_kwargs={"enable_thinking": True}).endswith("assistant: <think>")
    assert rendered(tools=[TOOL]) == f"<s>tool: {json.dumps(TOOL)}\nuser: Hi\nassistant: "
    count = post(server, "/tokenize", {"messages": HELLO, "tools": [TOOL]}).json()["count"]
    assert chat(tools=[TOOL], max_tokens=1).usage.prompt_tokens == count
