"""MiniCPM-SALA's block selection and switches, against our own PyTorch reference."""

import json

import numpy as np
import pytest

from tests.support.checkpoints import copy_tiny_model, edited_tensors
from tests.support.cluster import worker_group
from tests.support.lifecycle import assert_refused
from tests.support.logits import collect_logits, logits_at
from tests.support.paths import TINY_MODELS
from tests.support.same_bits import assert_same_bits

NAME = "minicpm_sala"
EXPECTED = np.load(TINY_MODELS / NAME / "expected.npz")
CONFIG = json.loads((TINY_MODELS / NAME / "config.json").read_text())


def sparse(**changes):
    return {"sparse_config": CONFIG["sparse_config"] | changes}


def variant_logits(tmp_path, variant, tp):
    changes = json.loads(str(EXPECTED[f"{variant}_changes"]))
    folder = copy_tiny_model(NAME, tmp_path / variant, **changes)
    if heads := changes.get("lightning_nkv"):
        with edited_tensors(folder) as tensors:
            for part in "kv":
                tensor = tensors[f"model.layers.0.self_attn.{part}_proj.weight"]
                tensor.data = tensor.data[: len(tensor.data) * heads // CONFIG["lightning_nkv"]]
                tensor.shape[0] = heads * CONFIG["head_dim"]
    with worker_group(folder, tp, "--kv-cache-dtype", "f32", "--threads", 1) as group:
        logits = logits_at(group.stub, EXPECTED["tokens"], EXPECTED["variant_positions"])
    np.testing.assert_allclose(logits, EXPECTED[f"{variant}_logits"], rtol=0, atol=1e-4)
    return logits


def test_blocks_are_dropped_from_dense_len_on(tmp_path):
    assert list(EXPECTED["variant_positions"][:2] + 1) == [139, 140]
    assert CONFIG["sparse_config"]["dense_len"] == 140
    selective, dense = variant_logits(tmp_path, "plain", 5), variant_logits(tmp_path, "dense", 1)
    assert_same_bits(selective[0], dense[0])
    assert np.abs(selective - dense)[1:].max(axis=1).min() > 0.02


@pytest.mark.parametrize(
    ("variant", "tp"), [("only_lightning", 4), ("switches", 2), ("release_windows", 3)]
)
def test_other_configs_match_the_reference(tmp_path, variant, tp):
    variant_logits(tmp_path, variant, tp)


def test_decoding_gives_the_bits_of_a_prompt_through_several_sparse_layers(tmp_path):
    mixers = ["minicpm4", "lightning_attn", "minicpm4"]
    folder = copy_tiny_model(
        NAME, tmp_path, num_hidden_layers=3, mixer_types=mixers, max_position_embeddings=524288
    )
    prompt = EXPECTED["tokens"][:130].tolist()
    flags = ["--random-weights", "--kv-cache-tokens", 524288]
    with worker_group(folder, 3, *flags, "--threads", 1, "--max-prefill-tokens", 37) as group:
        decoded = collect_logits(group.stub, prompt, max_tokens=70)
    with worker_group(folder, 1, *flags, "--threads", 3) as group:
        prefilled = collect_logits(group.stub, prompt + decoded.tokens[:-1], max_tokens=1)
    assert_same_bits(decoded.logits[-1], prefilled.logits[0])


@pytest.mark.parametrize(
    ("changes", "fragment"),
    [
        ({"mixer_types": ["minicpm4"]}, "`mixer_types` lists 1 layers"),
        ({"mixer_types": ["minicpm4", "mamba"]}, '`mixer_types` holds "mamba"'),
        ({"lightning_nh": 3}, "`lightning_nh` (3) must equal"),
        ({"lightning_nkv": 4}, "`lightning_nkv` (4) must divide"),
        ({"lightning_head_dim": 12}, "`lightning_head_dim` (12) must equal"),
        ({"lightning_layerwise_decay": True}, "`lightning_layerwise_decay` is true"),
        ({"attention_bias": True}, "`attention_bias` is true"),
        (sparse(block_size=48), "`sparse_config.block_size` is 48"),
        (sparse(kernel_stride=5), "`sparse_config.kernel_stride` (5) must divide"),
        (sparse(kernel_stride=0), "`sparse_config.kernel_stride` must be"),
        (sparse(kernel_size=2**20), "`sparse_config.kernel_size` is 1048576"),
        (sparse(init_blocks=-1), "`sparse_config.init_blocks` must be"),
        (sparse(topk=1), "`sparse_config.topk` (1) must exceed"),
        (sparse(use_nope=True) | {"attn_use_rope": True}, "`sparse_config.use_nope`"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused(tmp_path, changes, fragment):
    assert_refused(copy_tiny_model(NAME, tmp_path, **changes), fragment, flags=())
