"""A stream whose worker is killed equals the undisturbed one, and a poison request fails alone."""

import itertools
from types import SimpleNamespace

import grpc
import openai
import pytest

from tests.support.checkpoints import FAMILY_NAMES
from tests.support.cluster import HANG_GUARD, router, wait_until
from tests.support.formats import FORMATS, each_family_in_each_format
from tests.support.grpc_calls import ask, ids, refusal, start, text, tokens_of
from tests.support.paths import TINY_MODELS
from tests.support.protos import text_model_pb2 as pb
from tests.support.scrape import scrape
from tests.support.text_models import MARKERS, byte_tokenizer, tiny_agent_model
from tests.support.tripwire import tripwire_worker

HELLO = [{"role": "user", "content": "Hi"}]
LETTERS = [byte_tokenizer(MARKERS).token_to_id(letter) for letter in "abcdefgh"]
SAMPLING = {
    "max_tokens": 30,
    "temperature": 1.5,
    "top_p": 0.95,
    "seed": 7,
    "repeat_penalty": 1.01,
    "presence_penalty": 0.7,
    "frequency_penalty": 0.6,
    "logit_bias": dict.fromkeys(LETTERS, 100),
    "logprobs": 3,
}
THINKING = {"enable_thinking": True, "thinking": pb.THINKING_CAPTURE}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A router over two replicas, of one rank and of two."""
    model = tiny_agent_model(tmp_path_factory.mktemp("failover"))
    with (
        tripwire_worker(model, 1, "--threads", 1) as one,
        tripwire_worker(model, 2, "--threads", 1) as other,
        router([one.address, other.address]) as server,
    ):
        yield SimpleNamespace(server=server, replicas=(one, other))


def series(server, name, **labels):
    (sample,) = scrape(server).matching(name, **labels)
    return sample.value


def arm(pair, trigger):
    wait_until(lambda: series(pair.server, "lockstep_replicas", state="live") == 2, "both are live")
    for replica in pair.replicas:
        replica.trigger = trigger
        replica.kills = 0


def kills(pair):
    return sum(replica.kills for replica in pair.replicas)


def outcome(messages):
    """All that a client sees, but for times and memory."""
    last, usage = messages[-1], messages[-1].metrics
    return {
        "tokens": tokens_of(messages),
        "prompt": [token for message in messages for token in message.prompt_tokens],
        "text": text(messages),
        "reasoning": "".join(message.reasoning for message in messages),
        "end": (last.finish_reason, last.stop_string, last.seed, last.fingerprint),
        "usage": (usage.prompt_tokens, usage.generated_tokens, usage.reasoning_tokens),
        "forced": usage.thinking_budget_forced,
    }


def compare_with_a_kill(pair, token, **options):
    """Returns the outcome, which must be the same with and without a kill at `token`."""
    arm(pair, lambda _request, _out: False)
    expected = outcome(ask(pair.server, messages=HELLO, options=SAMPLING | options))
    moves = series(pair.server, "lockstep_failovers_total", cause="lost")
    arm(pair, lambda _request, out: out == token and kills(pair) == 0)
    assert outcome(ask(pair.server, messages=HELLO, options=SAMPLING | options)) == expected
    assert series(pair.server, "lockstep_failovers_total", cause="lost") == moves + 1
    assert kills(pair) == 1
    pair.server.process.wait_for(rf"request \S+: moving after {token} tokens")
    return expected


def test_a_kill_in_a_thought_keeps_the_draws_the_penalties_and_the_budget(pair):
    answer = compare_with_a_kill(pair, 10, **THINKING, thinking_budget=14)
    assert answer["forced"]
    assert (len(answer["reasoning"]), len(answer["text"])) == (14, 15)
    assert len(set(answer["text"])) > 2


@pytest.mark.parametrize("stops", [True, False])
def test_text_that_is_held_back_at_the_kill_stops_the_answer_or_is_released(pair, stops):
    arm(pair, lambda _request, _out: False)
    whole = text(ask(pair.server, messages=HELLO, options=SAMPLING))
    stop = whole[5:13] + ("" if stops else "#")
    answer = compare_with_a_kill(pair, 10, stop_strings=[stop])
    assert answer["text"] == (whole[:5] if stops else whole)


@pytest.mark.parametrize("token", [0, 10])
def test_prompt_logprobs_come_once(pair, token):
    answer = compare_with_a_kill(pair, token, prompt_logprobs=2)
    assert len(answer["prompt"]) == answer["usage"][0]


@pytest.mark.parametrize(
    ("name", "format_name", "tp"),
    [*itertools.product(FAMILY_NAMES, [None], [1, 2, 3]), *each_family_in_each_format([1, 2, 3])],
)
def test_every_family_resumes_on_a_new_worker_with_the_same_bits(name, format_name, tp):
    """The prompt is past any window and sparse threshold, and the kill is within a page."""
    options = {"max_tokens": 40, "temperature": 1, "seed": 7, "logprobs": 2, "ignore_eos": True}
    request = {"prompt_ids": range(50, 270), "options": options}
    flags = ["--threads", 1, *FORMATS.get(format_name, ())]
    with (
        tripwire_worker(TINY_MODELS / name, tp, *flags) as replica,
        router([replica.address]) as server,
    ):
        expected = outcome(ask(server, **request))
        replica.trigger = lambda _request, out: out == 21 and replica.kills == 0
        assert outcome(ask(server, **request)) == expected
        assert (replica.kills, len(expected["tokens"])) == (1, 40)


def test_a_request_that_crashes_workers_fails_alone(pair):
    def call(token):
        return start(pair.server, prompt_ids=[token], options=SAMPLING)

    arm(pair, lambda _request, _out: False)
    expected = [ids(call(token)) for token in range(1, 9)]
    arm(pair, lambda request, _out: list(request.prompt) == [13])
    poison = call(13)
    innocents = [call(token) for token in range(1, 9)]
    code, message = refusal(list, poison)
    assert code == grpc.StatusCode.INTERNAL
    assert "crash workers" in message
    assert [ids(stream) for stream in innocents] == expected
    assert kills(pair) <= 5
    assert series(pair.server, "lockstep_failover_failures_total", cause="crashes") == 1


def test_an_openai_client_does_not_send_such_a_request_again(pair):
    arm(pair, lambda request, _out: list(request.prompt) == [13])
    with (
        openai.OpenAI(
            base_url=f"{pair.server.http_url}/v1",
            api_key="none",
            timeout=HANG_GUARD,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        ) as client,
        pytest.raises(openai.InternalServerError, match="crash workers"),
    ):
        client.completions.create(model="tiny", prompt=[13], max_tokens=8)
    assert kills(pair) == 5
