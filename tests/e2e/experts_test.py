"""The ways to store and to configure a mixture of experts."""

import re
from collections import defaultdict

import numpy as np
import pytest

from tests.support.checkpoints import (
    RawTensor,
    copy_tiny_model,
    edited_tensors,
)
from tests.support.lifecycle import assert_refused
from tests.support.logits import logits_of
from tests.support.paths import TINY_MODELS
from tests.support.same_bits import assert_same_bits

NAME = "qwen3_moe"
EXPERTS = 5


@pytest.fixture(scope="module")
def original():
    return logits_of(TINY_MODELS / NAME)


@pytest.fixture
def folder(tmp_path):
    return copy_tiny_model(NAME, tmp_path)


def fuse_experts(folder):
    """Stores them as transformers holds them in memory."""
    with edited_tensors(folder) as tensors:
        stacks = defaultdict(list)
        for name in sorted(tensors):  # By expert, and gate before up.
            if match := re.fullmatch(r"(.*experts)\.\d\.(\w+)_proj\.weight", name):
                fused = "down_proj" if match[2] == "down" else "gate_up_proj"
                stacks[f"{match[1]}.{fused}"].append(tensors.pop(name))
        assert len(stacks) == 4
        for name, parts in stacks.items():
            outputs, inputs = parts[0].shape
            shape = [EXPERTS, len(parts) // EXPERTS * outputs, inputs]
            tensors[name] = RawTensor("BF16", shape, b"".join(part.data for part in parts))


def test_fused_experts_give_the_same_bits(folder, original):
    fuse_experts(folder)
    # One of three ranks has no output of any expert.
    assert_same_bits(logits_of(folder, tp=3), original)


def test_fast_numerics_shard_the_experts_by_input(folder):
    # With a narrower cache, another order of addition can change what is rounded.
    unrounded = ("--kv-cache-dtype", "f32")
    exact = logits_of(folder, *unrounded)
    fuse_experts(folder)
    fast = logits_of(folder, *unrounded, "--numerics", "fast", tp=2)
    np.testing.assert_allclose(fast, exact, rtol=0, atol=1e-4)


def test_one_expert_of_another_type_changes_nothing(folder, original):
    with edited_tensors(folder) as tensors:
        name = "model.layers.0.mlp.experts.3.down_proj.weight"
        tensors[name] = tensors[name].widened()
    assert_same_bits(logits_of(folder), original)


def test_each_key_takes_effect_in_either_spelling(tmp_path_factory):
    def logits(**changes):
        folder = copy_tiny_model(NAME, tmp_path_factory.mktemp("model"), **changes)
        return logits_of(folder, "--random-weights")

    listed = logits(mlp_only_layers=[0, 2])
    stepped = {"mlp_only_layers": ..., "decoder_sparse_step": 2}
    assert_same_bits(logits(**stepped, num_local_experts=..., num_experts=EXPERTS), listed)
    assert np.abs(logits(**stepped, norm_topk_prob=...) - listed).max() > 0.01


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_local_experts": 10**6}, "`num_local_experts` is 1000000"),
        ({"num_experts": 4}, "`num_experts` is 4, but `num_local_experts` is 5"),
        ({"num_experts_per_tok": 6}, "`num_experts_per_tok` is 6, but must be from 1 to 5"),
        ({"moe_intermediate_size": 2**24}, "`moe_intermediate_size` is"),
        ({"decoder_sparse_step": 0}, "`decoder_sparse_step` must be"),
        ({"mlp_only_layers": [-1]}, "`mlp_only_layers` holds -1"),
        ({"use_sliding_window": True, "max_window_layers": 3}, "`use_sliding_window`"),
    ],
)
def test_a_bad_key_is_named(tmp_path, changes, message):
    assert_refused(copy_tiny_model(NAME, tmp_path, **changes), message, flags=())


def test_a_missing_expert_is_named(folder):
    with edited_tensors(folder) as tensors:
        name = "model.layers.2.mlp.experts.4.up_proj.weight"
        del tensors[name]
    assert_refused(folder, f"no tensor `{name}`", flags=())
