"""Each option has its effect over gRPC: on a real tiny model, or on an answer that a test chose."""

import json

import grpc
import numpy as np
import pytest

from tests.support.cluster import router, serve, wait_until
from tests.support.grpc_calls import ask, ids, metrics, refusal, text
from tests.support.protos import text_model_pb2 as pb
from tests.support.puppet import puppet_worker
from tests.support.text_models import MARKERS, byte_tokenizer, tiny_agent_model

TOKENIZER = byte_tokenizer(MARKERS)
A, B, THINK_END = map(TOKENIZER.token_to_id, ["a", "b", "</think>"])
EOS, SUPPRESSED = 300, 301
HELLO = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tiny_agent_model(tmp_path_factory.mktemp("options"), eos_token_id=EOS)
    defaults = {"suppress_tokens": [SUPPRESSED], "repetition_penalty": 2}
    (folder / "generation_config.json").write_text(json.dumps(defaults))
    with serve(folder, "--threads", 1) as server:
        yield server


@pytest.fixture(scope="module")
def puppet():
    with puppet_worker() as puppet:
        yield puppet


@pytest.fixture(scope="module")
def stage(puppet):
    with router([puppet.address]) as server:
        yield server


def sample(server, **options):
    return ask(server, prompt="a", options={"max_tokens": 30, "repeat_penalty": 0, **options})


def test_sampling(server):
    def draw(**options):
        return ids(sample(server, ignore_eos=True, **options))

    greedy, picked = draw(), sample(server, ignore_eos=True, temperature=5)
    seed = picked[-1].seed
    assert ids(picked) != greedy
    assert (
        draw(temperature=5, seed=seed) == draw(temperature=5, seed=seed, top_k=10**9) == ids(picked)
    )
    assert draw(temperature=5, seed=seed + 1) != ids(picked)
    for narrow in ({"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1}):
        assert draw(temperature=5, **narrow) == greedy


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"repeat_penalty": 0}, "aaaaa"),
        ({}, "abaaa"),  # generation_config.json has a penalty of 2.
        ({"repeat_penalty": 1.2}, "aaaaa"),
        ({"repeat_penalty": 1.6}, "abaaa"),
        ({"repeat_penalty": 0, "presence_penalty": 200}, "aaaaa"),
        ({"repeat_penalty": 0, "presence_penalty": 400}, "abaaa"),
        ({"repeat_penalty": 0, "frequency_penalty": 200}, "aabab"),
        ({"suppress_tokens": [A]}, "bbbbb"),
    ],
)
def test_bias_and_penalties(server, options, expected):
    options = {"max_tokens": 5, "logit_bias": {A: 1000, B: 700}, **options}
    assert text(ask(server, prompt="a", options=options)) == expected


def test_a_request_replaces_or_drops_the_suppressed_tokens_of_the_config(server):
    def first(**options):
        return ids(sample(server, max_tokens=1, logit_bias={SUPPRESSED: 1000, A: 500}, **options))

    assert first() == [A]
    assert first(no_default_suppress_tokens=True) == first(suppress_tokens=[B]) == [SUPPRESSED]


def test_stop_tokens_min_tokens_and_ignore_eos(server):
    def end(**options):
        messages = sample(server, max_tokens=3, logit_bias={EOS: 1000, A: 500}, **options)
        return ids(messages), text(messages), messages[-1].finish_reason

    assert end() == ([EOS], "", pb.FINISH_REASON_STOP)
    assert end(min_tokens=2) == ([A, A, EOS], "aa", pb.FINISH_REASON_STOP)
    assert end(ignore_eos=True) == ([EOS] * 3, "", pb.FINISH_REASON_LENGTH)
    assert end(suppress_tokens=[EOS], stop_tokens=[A]) == ([A], "", pb.FINISH_REASON_STOP)


@pytest.mark.parametrize("option", ["max_tokens", "min_tokens"])
def test_require_room_states_the_limit_and_both_counts(server, option):
    options = {option: 503, "require_room": True}
    code, details = refusal(ask, server, prompt_ids=[A] * 10, options=options)
    assert code == grpc.StatusCode.INVALID_ARGUMENT
    assert all(count in details for count in ("512", "10", "503"))


def test_logprobs_are_the_log_softmax_of_the_logits_and_a_prompt_has_the_same(server):
    request = pb.ClassifyRequest(prompt_ids=[{"ids": [A]}], options={"logits": True})
    logits = np.array(next(server.text_model.Classify(request)).logits)
    expected = logits - np.log(np.exp(logits).sum())

    options = {"max_tokens": 1, "logit_bias": {B: 1000}, "logprobs": 3}
    scores = ask(server, prompt_ids=[A], options=options)[0].tokens[0].logprobs
    assert (scores.chosen.id, scores.chosen.piece) == (B, b"b")
    assert [candidate.id for candidate in scores.top] == list(np.argsort(-logits)[:3])
    for candidate in (scores.chosen, *scores.top):
        assert candidate.logprob == pytest.approx(expected[candidate.id], abs=1e-4)

    first, *rest = ask(server, prompt_ids=[A, B], options={"max_tokens": 9, "prompt_logprobs": 3})
    assert list(first.prompt_tokens) == [
        pb.Token(id=A, text="a"),
        pb.Token(id=B, text="b", logprobs=scores),
    ]
    assert not first.tokens[0].HasField("logprobs")
    assert not any(message.prompt_tokens for message in rest)


def test_disable_prompt_reuse_neither_reads_nor_fills_the_cache(server):
    def cached(disable):
        options = {"max_tokens": 1, "disable_prompt_reuse": disable}
        return ask(server, prompt_ids=[7] * 70, options=options)[-1].metrics.cached_tokens

    assert [cached(disable) for disable in (True, False, False, True)] == [0, 0, 64, 0]


def test_trace_token_phases(server):
    assert not sample(server)[-1].metrics.HasField("decode_phases")
    times = sample(server, ignore_eos=True, trace_token_phases=True)[-1].metrics.decode_phases
    assert times.tokens == 29
    assert [phase.name for phase in times.phases] == ["schedule", "compute", "deliver"]
    assert times.phases[1].per_token.ToNanoseconds() > 0 == times.gpu_per_token.ToNanoseconds()


def test_a_thinking_budget_forces_the_closing_marker(server):
    def think(budget):
        options = {
            "max_tokens": 5,
            "logit_bias": {A: 1000},
            "enable_thinking": True,
            "thinking": pb.THINKING_CAPTURE,
            "thinking_budget": budget,
        }
        messages = ask(server, messages=HELLO, options=options)
        counts = messages[-1].metrics
        return ids(messages), text(messages), counts.reasoning_tokens, counts.thinking_budget_forced

    assert think(0) == ([A] * 5, "", 5, False)
    assert think(2) == ([A, A, THINK_END, A, A], "aa", 2, True)


def test_a_forced_marker_stops_nothing_before_min_tokens(server):
    options = {"logit_bias": {A: 1000}, "enable_thinking": True, "thinking_budget": 1}
    options |= {"max_tokens": 4, "min_tokens": 3, "stop_tokens": [THINK_END]}
    assert ids(ask(server, messages=HELLO, options=options)) == [A, THINK_END, A, A]


def test_a_thinking_budget_writes_nothing_into_a_tool_call(server):
    def draw(*pieces):
        # The penalty retires each token once it is drawn, so they come in the biases' order.
        script = [TOKENIZER.token_to_id(piece) for piece in pieces]
        biases = {token: 5000 - 500 * i for i, token in enumerate(script)}
        options = {"logit_bias": biases, "presence_penalty": 9000, "thinking_budget": 1}
        options["max_tokens"] = len(script)
        answer = ask(server, messages=HELLO, tools=[{"name": "f"}], options=options)
        return [TOKENIZER.id_to_token(token) for token in ids(answer)]

    quoted = ["<tool_call>", "<think>", "a", "b", "</tool_call>"]
    assert draw(*quoted) == quoted
    assert draw("<tool_call>", "</tool_call>", "<think>", "a", "b")[-1] == "</think>"


def test_a_marker_that_the_user_quotes_opens_no_thought(stage, puppet):
    puppet.say("A tag")
    question = [{"role": "user", "content": "What is <think>?"}]
    assert text(ask(stage, messages=question, options={"thinking": pb.THINKING_HIDE})) == "A tag"


@pytest.mark.parametrize("stop_strings", [[], ['"""']])
def test_a_call_may_quote_a_marker(stage, puppet, stop_strings):
    puppet.say('<tool_call>{"name":"f","arguments":{"c":"<think>x"}}</tool_call>ok')
    options = {"thinking": pb.THINKING_CAPTURE, "stop_strings": stop_strings}
    messages = ask(stage, messages=HELLO, tools=[{"name": "f"}], options=options)
    calls = [call.arguments_json for message in messages for call in message.tool_calls]
    assert (calls, text(messages)) == (['{"c":"<think>x"}'], "ok")


@pytest.mark.parametrize(
    ("thinking", "shown", "captured"),
    [
        (pb.THINKING_UNSPECIFIED, "<think>Hm</think>Yes", ""),
        (pb.THINKING_SHOW, "<think>Hm</think>Yes", ""),
        (pb.THINKING_HIDE, "Yes", ""),
        (pb.THINKING_CAPTURE, "Yes", "Hm"),
    ],
)
@pytest.mark.parametrize(
    "fields", [{"messages": HELLO}, {"prompt": "Hi"}], ids=["chat", "generate"]
)
def test_thoughts_are_shown_hidden_or_captured(stage, puppet, fields, thinking, shown, captured):
    puppet.say("<think>Hm</think>Yes")
    messages = ask(stage, options={"thinking": thinking}, **fields)
    assert (text(messages), "".join(message.reasoning for message in messages)) == (shown, captured)


def test_a_stop_string_is_held_back_and_stops_the_worker(stage, puppet):
    cancels = puppet.cancels
    puppet.say("go ST then STOP more", end=False)
    messages = ask(stage, prompt="a", options={"stop_strings": ["never", "STOP"]})
    assert text(messages) == "go ST then "
    assert (messages[-1].finish_reason, messages[-1].stop_string) == (pb.FINISH_REASON_STOP, "STOP")
    wait_until(lambda: puppet.cancels > cancels, "the worker is told to stop")

    puppet.say("the END!")
    assert (
        text(ask(stage, prompt="a", options={"stop_strings": ["END!"], "max_tokens": 6}))
        == "the EN"
    )


def test_tool_use(stage, puppet):
    answer = "".join(
        f"<tool_call>{json.dumps({'name': 'add', 'arguments': {'a': a}})}</tool_call>"
        for a in (1, 2)
    )
    puppet.say(answer)
    before = metrics(stage).tool_call_requests

    def use(how):
        messages = ask(stage, messages=HELLO, tools=[{"name": "add"}], tool_use=how)
        calls = [call for message in messages for call in message.tool_calls]
        assert len({call.id for call in calls} - {""}) == len(calls)
        made = [(call.name, json.loads(call.arguments_json)["a"]) for call in calls]
        return text(messages), made, messages[-1].finish_reason

    assert use(pb.TOOL_USE_UNSPECIFIED) == (
        "",
        [("add", 1), ("add", 2)],
        pb.FINISH_REASON_TOOL_CALLS,
    )
    assert use(pb.TOOL_USE_AT_MOST_ONE) == ("", [("add", 1)], pb.FINISH_REASON_TOOL_CALLS)
    assert use(pb.TOOL_USE_NONE) == (answer, [], pb.FINISH_REASON_STOP)
    assert metrics(stage).tool_call_requests == before + 2


@pytest.mark.parametrize(
    ("switch", "kwargs", "opening"),
    [
        (None, "", ""),
        (True, "", "<think>"),
        (False, "", "<think></think>"),
        (None, '{"enable_thinking": true}', "<think>"),
    ],
)
def test_chat_and_tokenize_give_the_template_the_same(stage, puppet, switch, kwargs, opening):
    fields = {
        "messages": [
            {
                "role": "assistant",
                "reasoning": "R",
                "tool_calls": [{"name": "f", "arguments_json": '{"a":1}'}],
            },
            {"role": "tool", "tool_call_id": "I", "content": "3"},
        ],
        "tools": [{"name": "f", "description": "D", "parameters_json": '{"z":1,"a":2}'}],
        "template_kwargs_json": kwargs,
    }
    puppet.say("")
    ask(stage, options={"enable_thinking": switch}, **fields)
    function = {"name": "f", "description": "D", "parameters": {"z": 1, "a": 2}}
    assert puppet.prompt() == (
        f"<s>tool: {json.dumps({'type': 'function', 'function': function})}\n"
        'assistant: <think>R</think><tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>\n'
        f"tool I: 3\nassistant: {opening}"
    )
    tokens = stage.text_model.Tokenize(pb.TokenizeRequest(enable_thinking=switch, **fields))
    assert list(tokens.ids) == list(puppet.requests[-1].prompt)
