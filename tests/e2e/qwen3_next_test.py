"""What sets Qwen3-Next apart: state that lasts, and fewer heads than ranks."""

import numpy as np

from tests.support.checkpoints import (
    RawTensor,
    copy_tiny_model,
    edited_tensors,
)
from tests.support.cluster import worker_group
from tests.support.logits import collect_logits
from tests.support.paths import TINY_MODELS
from tests.support.same_bits import assert_same_bits

NAME = "qwen3_next"
PROMPT = list(range(100, 210))


def logits_of(group, prompt=PROMPT):
    return collect_logits(group.stub, prompt, max_tokens=3).logits


def test_a_model_of_linear_layers_remembers_a_token_from_long_ago(tmp_path):
    folder = copy_tiny_model(NAME, tmp_path, num_hidden_layers=1)
    with worker_group(folder, 1) as group:
        changed = logits_of(group, [7, *PROMPT[1:]])
        assert np.abs(logits_of(group)[0] - changed[0]).max() > 0.01


def test_five_ranks_share_four_heads_however_the_checkpoint_is_spelled(tmp_path):
    spelling = {"layer_types": ..., "full_attention_interval": 2, "partial_rotary_factor": ...}
    folder = copy_tiny_model(NAME, tmp_path, rope_parameters=..., norm_topk_prob=..., **spelling)
    with edited_tensors(folder) as tensors:
        tensors["mtp.norm.weight"] = RawTensor("BF16", [1], bytes(2))
    with worker_group(TINY_MODELS / NAME, 1) as group:
        expected = logits_of(group)
    with worker_group(folder, 5, "--threads", 1, "--max-prefill-tokens", 47) as group:
        assert "does not use" not in group.ranks[0].log
        assert_same_bits(logits_of(group), expected)


def test_random_weights_of_the_least_sizes_run_with_fast_numerics(tmp_path):
    sizes = ("num_key_heads", "num_value_heads", "conv_kernel_dim")
    folder = copy_tiny_model(NAME, tmp_path, **{f"linear_{size}": 1 for size in sizes})
    with worker_group(folder, 2, "--random-weights", "--numerics", "fast") as group:
        assert 0.1 < logits_of(group).std() < 10
