"""A sequence's logits depend on its tokens alone. Every rank here is a real process."""

import json
import re

import pytest

from tests.support.checkpoints import FAMILY_NAMES
from tests.support.cluster import wait_until
from tests.support.formats import FORMATS, each_family_in_each_format
from tests.support.logits import finish_logits
from tests.support.paths import TINY_MODELS
from tests.support.same_bits import Case, assert_same_bits
from tests.support.text_models import default_model

# Past the sizes at which the kernels block and use threads, with 28 heads over 4 KV heads.
WIDE_CONFIG = {
    "model_type": "qwen2",
    "vocab_size": 1003,
    "hidden_size": 224,
    "intermediate_size": 1100,
    "num_hidden_layers": 2,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "max_position_embeddings": 512,
}


@pytest.fixture(scope="module", params=[*FAMILY_NAMES, "wide", *FORMATS, "real"])
def case(request, tmp_path_factory):
    lengths, max_tokens, flags = [1, 20, 31, 33, 64, 100, 150, 280], 70, []
    if request.param in ("wide", *FORMATS):
        folder = tmp_path_factory.mktemp("wide")
        flags = ["--random-weights", *FORMATS.get(request.param, ())]
        (folder / "config.json").write_text(json.dumps(WIDE_CONFIG))
    elif request.param == "real":
        folder = default_model()
        lengths, max_tokens = [28, 30, 126], 8
    else:
        folder = TINY_MODELS / request.param
    return Case(folder, flags, lengths, max_tokens)


def test_in_a_batch_on_two_threads_and_then_from_the_prefix_cache(case):
    with case.group("--threads", 2, "--log-level", "debug") as group:
        assert case.check_together(group)[-1].cached_tokens == 0
        assert case.check_together(group)[-1].cached_tokens == len(case.prompts[-1]) // 32 * 32
        shared = r"step of \d+ tokens for [3-9] requests"
        wait_until(
            lambda: re.search(shared, group.ranks[0].log) or not case.check_together(group),
            "requests share a step",
        )


@pytest.mark.parametrize(("tp", "chunk"), [(1, 1), (2, 7), (3, 45), (5, 96)])
def test_at_any_tensor_parallel_and_chunk_size(case, tp, chunk):
    with case.group("--threads", 1, "--max-prefill-tokens", chunk, tp=tp) as group:
        case.check_together(group)


def test_by_prefill_as_by_decode(case):
    solo = case.solo[-1]
    with case.group(tp=4) as group:
        replay = finish_logits(case.start(group, len(case.solo) - 1, generated=solo.tokens[:-1]))
    assert_same_bits(replay.logits, solo.logits[-1:])


@pytest.mark.parametrize("skip_prefix_cache", [False, True])
def test_after_preemption(case, skip_prefix_cache):
    pool = len(case.prompts[-1]) + case.max_tokens + 32
    with case.group("--kv-cache-tokens", pool, "--log-level", "debug", tp=2) as group:
        # Whether the requests overlap enough is up to the machine's timing.
        wait_until(
            lambda: (
                case.check_together(group, skip_prefix_cache=skip_prefix_cache)
                and "preempted" in group.ranks[0].log
            ),
            "a request is preempted",
        )


@pytest.mark.parametrize(("name", "format_name", "tp"), each_family_in_each_format(sizes=[2, 3]))
def test_of_every_family_in_every_format(name, format_name, tp):
    case = Case(TINY_MODELS / name, FORMATS[format_name], [1, 31, 33, 280], 36)
    solo = case.solo[-1]
    with case.group("--threads", 1, "--max-prefill-tokens", 45, tp=tp) as group:
        case.check_together(group)
        assert case.check_together(group)[-1].cached_tokens == 256
        replay = case.start(group, 3, generated=solo.tokens[:-1], skip_prefix_cache=True)
        assert_same_bits(finish_logits(replay).logits, solo.logits[-1:])
