"""A stream that speculates, even one that loses its worker, equals one that does not."""

from types import SimpleNamespace

import pytest

from tests.support.cluster import router, serve, wait_until
from tests.support.grpc_calls import ask, text, tokens_of
from tests.support.scrape import scrape
from tests.support.text_models import byte_tokenizer, tiny_text_model
from tests.support.tripwire import tripwire_worker

A, B = (byte_tokenizer().token_to_id(letter) for letter in "ab")
# Mostly "a", and now and then "b", so guesses are often right and often wrong.
OPTIONS = {
    "max_tokens": 120,
    "temperature": 20,
    "top_k": 2,
    "seed": 3,
    "logit_bias": {A: 100, B: 55},
    "frequency_penalty": 0.05,
    "logprobs": 2,
}


def answer(server, **options):
    messages = ask(server, prompt="a" * 40, options=OPTIONS | options)
    tokens = tokens_of(messages)
    return text(messages), tokens, messages[-1].finish_reason, messages[-1].fingerprint


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    model = tiny_text_model(tmp_path_factory.mktemp("speculation"))
    with serve(model, "--threads", 1, "--speculate", "off") as server:
        whole, stopped = answer(server), answer(server, stop_strings=["baaaa"])
    assert len(stopped[1]) < len(whole[1]) == OPTIONS["max_tokens"]
    return SimpleNamespace(model=model, whole=whole, stopped=stopped)


def test_it_is_on_by_default_and_changes_no_token(plain):
    def guesses(kind):
        return scrape(server).total(f"lockstep_speculation_{kind}_tokens_total")

    with serve(plain.model, "--threads", 1) as server:
        assert answer(server) == plain.whole
        wait_until(
            lambda: 0 < guesses("accepted") < guesses("drafted"), "guesses were right and wrong"
        )
        assert answer(server, stop_strings=["baaaa"]) == plain.stopped


def test_a_kill_between_two_tokens_of_one_step_changes_no_token(plain):
    cut = plain.whole[0].index("a" * 12, 20) + 9  # A run of "a" is drafted.
    with (
        tripwire_worker(plain.model, 2, "--threads", 1, "--stream-interval", 0) as replica,
        router([replica.address]) as server,
    ):
        replica.trigger = lambda _request, out: out == cut and replica.kills == 0
        assert answer(server) == plain.whole
        assert replica.kills == 1
        assert replica.outputs_before_kill > 0
