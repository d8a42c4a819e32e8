"""A stream that speculates, and loses its worker, equals one that does neither."""

from tests.support.cluster import router, serve, wait_until
from tests.support.grpc_calls import ask, text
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
    tokens = [token for message in messages for token in message.tokens]
    return text(messages), tokens, messages[-1].finish_reason, messages[-1].fingerprint


def guesses(server, kind):
    samples = scrape(server).matching(f"lockstep_speculation_{kind}_tokens_total")
    return sum(sample.value for sample in samples)


def test_a_kill_or_a_stop_string_within_a_step_changes_no_token(tmp_path):
    model = tiny_text_model(tmp_path)
    with serve(model, "--threads", 1, "--speculate", "off") as server:
        whole = answer(server)
        stopped = answer(server, stop_strings=["baaaa"])
    assert len(stopped[1]) < len(whole[1]) == 120
    # The middle of a run of "a" is the middle of a draft.
    cut = whole[0].index("a" * 12, 20) + 9

    with tripwire_worker(model, 2, "--threads", 1) as replica, router([replica.address]) as server:
        replica.trigger = lambda _request, out: out == cut and replica.kills == 0
        assert answer(server) == whole
        assert replica.kills == 1
        wait_until(
            lambda: 0 < guesses(server, "accepted") < guesses(server, "drafted"),
            "the new worker reports guesses that were right and wrong",
        )
        assert answer(server, stop_strings=["baaaa"]) == stopped
