"""Gemma 3 from image bytes to logits, and the promises for prompts with images."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.cluster import router, serve, wait_until, worker_group
from tests.support.grpc_calls import ask, ids, tokens_of
from tests.support.logits import finish_logits
from tests.support.paths import SIMULATED
from tests.support.same_bits import assert_same_bits
from tests.support.simulator import needs_simulator
from tests.support.tripwire import tripwire_worker
from tests.support.vision import IMAGE_CHATS, VISION_MODEL

EXACT = ["--kv-cache-dtype", "f32", "--threads", 1]
PAGE = 32
ONE_IMAGE = IMAGE_CHATS["rgb.png"]
TWO_IMAGES = IMAGE_CHATS["two turns"]
# Long enough that requests overlap, and outgrow a small pool.
LONG = {"max_tokens": 40, "sampling": {"temperature": 0.9, "seed": 1}}


@pytest.fixture(scope="module")
def server():
    with serve(VISION_MODEL, *EXACT, "--tp", 2) as server:
        yield server


@pytest.mark.parametrize("name", IMAGE_CHATS)
def test_a_chat_gives_the_ids_and_logprobs_that_transformers_gives(server, name):
    chat = IMAGE_CHATS[name]
    options = {"max_tokens": len(chat.answer), "temperature": 0, "logprobs": 20}
    messages = ask(server, messages=chat.messages, options=options | {"prompt_logprobs": 0})
    assert [token.id for token in messages[0].prompt_tokens] == chat.prompt
    assert ids(messages) == chat.answer

    expected = chat.logits - np.logaddexp.reduce(chat.logits, axis=1, keepdims=True)
    tokens = tokens_of(messages)
    for token, logprobs in zip(tokens, expected, strict=True):
        top = token.logprobs.top
        np.testing.assert_allclose(
            [entry.logprob for entry in top], logprobs[[entry.id for entry in top]], atol=1e-4
        )


@pytest.mark.parametrize(
    ("flags", "tolerance"), [([], 2e-2), (EXACT, 1e-4), ([*EXACT, "--numerics", "fast"], 1e-4)]
)
def test_all_logits_match_transformers(flags, tolerance):
    with worker_group(VISION_MODEL, 2, *flags) as group:
        for chat in IMAGE_CHATS.values():
            np.testing.assert_allclose(chat.run(group).logits, chat.logits, rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def solo():
    with worker_group(VISION_MODEL, 1, "--threads", 1) as group:
        return [chat.run(group, **LONG, skip_prefix_cache=True) for chat in IMAGE_CHATS.values()]


def check_together(group, solo, **fields):
    calls = [chat.start(group, **LONG, **fields) for chat in IMAGE_CHATS.values()]
    results = [finish_logits(call) for call in calls]
    for result, alone in zip(results, solo, strict=True):
        assert_same_bits(result.logits, alone.logits)
    return results


@pytest.mark.parametrize(("tp", "threads", "chunk"), [(1, 2, 1), (2, 1, 45), (3, 1, 512)])
def test_the_same_bits_in_a_batch_and_then_from_the_prefix_cache(solo, tp, threads, chunk):
    flags = ["--threads", threads, "--max-prefill-tokens", chunk]
    with worker_group(VISION_MODEL, tp, *flags) as group:
        check_together(group, solo)
        cached = [result.cached_tokens for result in check_together(group, solo)]
    assert cached == [(len(chat.prompt) - 1) // PAGE * PAGE for chat in IMAGE_CHATS.values()]


@pytest.mark.parametrize("skip_prefix_cache", [False, True])
def test_the_same_bits_after_preemption(solo, skip_prefix_cache):
    pool = len(TWO_IMAGES.prompt) + LONG["max_tokens"] + PAGE
    with worker_group(VISION_MODEL, 1, "--kv-cache-tokens", pool, "--log-level", "debug") as group:
        wait_until(
            lambda: (
                check_together(group, solo, skip_prefix_cache=skip_prefix_cache)
                and "preempted" in group.ranks[0].log
            ),
            "a request is preempted",
        )


def test_the_prefix_cache_resumes_inside_an_image_and_tells_images_apart():
    other_question = replace(ONE_IMAGE, prompt=[*ONE_IMAGE.prompt[:50], 7, 8, 9])
    assert len(set(ONE_IMAGE.prompt[PAGE - 2 : PAGE + 2])) == 1  # The image crosses the page.
    one_pixel_off = replace(ONE_IMAGE, pixels=ONE_IMAGE.pixels.copy())
    one_pixel_off.pixels[0, 59, 59, 2] ^= 0x80

    with worker_group(VISION_MODEL, 2, "--threads", 1) as group:
        other_question.run(group)
        resumed = ONE_IMAGE.run(group)
        other_image = one_pixel_off.run(group)
        uncached = ONE_IMAGE.run(group, skip_prefix_cache=True)
    assert (resumed.cached_tokens, other_image.cached_tokens) == (PAGE, 0)
    assert_same_bits(resumed.logits, uncached.logits)
    assert not np.array_equal(other_image.logits, uncached.logits)


def test_an_answer_about_images_survives_a_killed_worker():
    def answer(server):
        options = {"max_tokens": 20, "temperature": 1, "seed": 3, "logprobs": 2}
        messages = ask(server, messages=TWO_IMAGES.messages, options=options)
        return tokens_of(messages)

    with (
        tripwire_worker(VISION_MODEL, 1, "--threads", 1) as one,
        tripwire_worker(VISION_MODEL, 3, "--threads", 1) as other,
        router([one.address, other.address]) as server,
    ):
        expected = answer(server)
        one.trigger = other.trigger = lambda _, out: out == 9 and one.kills + other.kills == 0
        assert answer(server) == expected
        assert one.kills + other.kills == 1


@needs_simulator
def test_on_simulated_gpus():
    def logits(tp, *earlier):
        with worker_group(VISION_MODEL, tp, "--kv-cache-tokens", 512, program=SIMULATED) as group:
            for chat in earlier:
                chat.run(group, max_tokens=2)
            return ONE_IMAGE.run(group, max_tokens=3).logits

    alone = logits(1)
    # Tensor cores round the activations to bf16.
    np.testing.assert_allclose(alone, ONE_IMAGE.logits[:3], rtol=0, atol=0.1)
    # This time it resumes inside the image, whose encoding the ranks have kept.
    assert_same_bits(logits(3, replace(ONE_IMAGE, prompt=ONE_IMAGE.prompt[:50])), alone)
