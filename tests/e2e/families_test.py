"""Each family against transformers, and the many ways to spell one checkpoint."""

import functools
import json

import numpy as np
import pytest

from tests.support.checkpoints import (
    TINY_MODEL_NAMES,
    RawTensor,
    copy_tiny_model,
    edited_tensors,
)
from tests.support.cluster import fingerprint_of, worker_group
from tests.support.kernels import BF16_TOLERANCE, rounds_to_bf16
from tests.support.logits import logits_at, logits_of
from tests.support.paths import TINY_MODELS

# The largest difference in a logit. The logits' own deviation is about 1.3.
TOLERANCE = {"f32": 1e-4, "f16": 2e-2}


@pytest.mark.parametrize("kv_dtype", TOLERANCE)
@pytest.mark.parametrize("name", TINY_MODEL_NAMES)
def test_logits_match_transformers(name, kv_dtype):
    expected = np.load(TINY_MODELS / name / "expected.npz")
    with worker_group(TINY_MODELS / name, 1, "--kv-cache-dtype", kv_dtype) as group:
        actual = logits_at(group.stub, expected["tokens"], expected["positions"])
    rounds = kv_dtype == "f16" and rounds_to_bf16(group)
    tolerance = BF16_TOLERANCE if rounds else TOLERANCE[kv_dtype]
    np.testing.assert_allclose(actual, expected["logits"], rtol=0, atol=tolerance)


@functools.cache
def original_logits(name):
    return logits_of(TINY_MODELS / name)


def assert_same_model(folder):
    np.testing.assert_array_equal(logits_of(folder), original_logits(folder.name))


YARN = {"factor": 4, "original_max_position_embeddings": 128}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("qwen2", {"rope_parameters": ..., "rope_theta": 1e6, "rope_scaling": None}),
        ("qwen2", {"head_dim": None, "dtype": ..., "torch_dtype": "float32", "layer_types": ...}),
        ("qwen2", {"hidden_size": 42.0, "dtype": ..., "tie_word_embeddings": ...}),
        (
            "qwen3",
            {"rope_parameters": ..., "rope_theta": 1000, "rope_scaling": {"type": "yarn", **YARN}},
        ),
        (
            "qwen3",
            {"rope_parameters": {"rope_theta": 1000}, "rope_scaling": {"type": "yarn", **YARN}},
        ),
        (
            "llama",
            {"hidden_size": 7, "head_dim": ..., "text_config": {"hidden_size": 42, "head_dim": 10}},
        ),
        ("llama", {"dtype": "float32"}),  # The tensors are bf16.
        ("llama", {"rope_scaling": {}, "quantization_config": {}}),
        # The checkpoint has a head that differs from its embedding.
        ("llama", {"tie_word_embeddings": True}),
        ("llama_biased", {"num_key_value_heads": ...}),
        ("fm9g", {"model_type": "fm9g7b"}),
        ("fm9g", {"model_type": ..., "architectures": ["MiniCPMForCausalLM"]}),
        ("fm9g", {"model_type": "minicpm", "tie_word_embeddings": ...}),
        ("mistral", {"layer_types": ["sliding_attention"] * 2}),
        (
            "gemma3_text",
            {
                **dict.fromkeys(["rope_parameters", "layer_types", "hidden_activation"], ...),
                "rope_theta": 5e4,
                "rope_local_base_freq": 300,
                "rope_scaling": {"rope_type": "linear", "factor": 8},
                "sliding_window_pattern": 2,
            },
        ),
    ],
)
def test_another_spelling_of_the_config_gives_the_same_bits(tmp_path, name, changes):
    assert_same_model(copy_tiny_model(name, tmp_path, **changes))


def test_a_null_window_makes_mistral_a_llama(tmp_path):
    unbounded = logits_of(copy_tiny_model("mistral", tmp_path / "a", sliding_window=None))
    llama = logits_of(copy_tiny_model("mistral", tmp_path / "b", model_type="llama"))
    np.testing.assert_array_equal(unbounded, llama)
    assert np.abs(unbounded - original_logits("mistral")).max() > 0.1


def test_longrope_takes_its_short_factors_within_the_original_context(tmp_path):
    scaling = json.loads((TINY_MODELS / "fm9g" / "config.json").read_text())["rope_scaling"]
    scaling["long_factor"] = scaling["short_factor"]
    short = logits_of(copy_tiny_model("fm9g", tmp_path, rope_scaling=scaling))
    np.testing.assert_array_equal(logits_of(TINY_MODELS / "fm9g", "--context", 128), short)
    assert np.abs(logits_of(TINY_MODELS / "fm9g", "--context", 129) - short).max() > 0.1
    # A context that memory cuts short is not asked for, and on a GPU would follow --tp.
    fitted = logits_of(TINY_MODELS / "fm9g", "--kv-cache-tokens", 128)
    np.testing.assert_array_equal(fitted, original_logits("fm9g"))


@pytest.mark.parametrize("key", ["dtype", "torch_dtype"])
def test_the_dtype_may_stand_beside_the_shapes_or_outside_them(tmp_path, key):
    """Only random weights read it, since a checkpoint's headers say what it holds."""

    def logits(config):
        (tmp_path / "config.json").write_text(json.dumps(config))
        return logits_of(tmp_path, "--random-weights").tobytes()

    shapes = json.loads((TINY_MODELS / "llama" / "config.json").read_text())
    del shapes["dtype"]
    dtype = {key: "float32"}
    outside = logits({"model_type": "llama", "text_config": shapes, **dtype})
    assert outside == logits({"model_type": "llama", "text_config": shapes | dtype})
    assert outside == logits(shapes | dtype) != logits(shapes)


def test_a_checkpoint_without_the_base_models_prefix_loads(tmp_path):
    folder = copy_tiny_model("gpt2", tmp_path)
    with edited_tensors(folder) as tensors:
        for name in list(tensors):
            tensors[name.removeprefix("transformer.")] = tensors.pop(name)
        # Old files keep the causal mask.
        tensors["h.0.attn.bias"] = RawTensor("BOOL", [2], b"\1\0")
    assert_same_model(folder)


@pytest.mark.parametrize("keep_embedding", [False, True])
def test_a_tied_model_may_store_its_head(tmp_path, keep_embedding):
    folder = copy_tiny_model("qwen3", tmp_path)
    with edited_tensors(folder) as tensors:
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"]
        if not keep_embedding:
            del tensors["model.embed_tokens.weight"]
    assert_same_model(folder)


def test_tensors_that_the_config_leaves_unused_are_reported(tmp_path):
    with worker_group(copy_tiny_model("llama", tmp_path, num_hidden_layers=1), 1) as group:
        assert "does not use 9 of the checkpoint's tensors" in group.ranks[0].log


def test_tensors_of_mixed_types_load(tmp_path):
    folder = copy_tiny_model("qwen2", tmp_path)
    with edited_tensors(folder) as tensors:
        for name, tensor in tensors.items():
            if "k_proj" in name or "norm" in name:
                tensors[name] = tensor.widened()
    assert_same_model(folder)


@pytest.mark.parametrize("name", ["qwen3", "gpt2"])
def test_random_weights_need_only_a_config_and_ignore_the_sharding(tmp_path, name):
    (tmp_path / "config.json").write_bytes((TINY_MODELS / name / "config.json").read_bytes())
    logits = logits_of(tmp_path, "--random-weights")
    assert 0.1 < logits.std() < 10
    np.testing.assert_array_equal(logits_of(tmp_path, "--random-weights", tp=3), logits)


def test_the_fingerprint_follows_what_changes_the_bits(tmp_path):
    original = fingerprint_of(TINY_MODELS / "llama")
    folder = copy_tiny_model("llama", tmp_path)
    assert fingerprint_of(folder, "--threads", 1, "--max-prefill-tokens", 9, tp=2) == original

    others = {
        fingerprint_of(folder, "--kv-cache-dtype", "f32"),
        fingerprint_of(folder, "--context", 99),
    }
    (folder / "generation_config.json").write_text(json.dumps({"temperature": 0.5}))
    others.add(fingerprint_of(folder))
    with edited_tensors(folder) as tensors:
        embedding = tensors["model.embed_tokens.weight"]
        embedding.data = embedding.data[:-84] + bytes(84)  # The last token alone was trained.
    others.add(fingerprint_of(folder))
    assert len(others - {original}) == 4

    longrope = TINY_MODELS / "fm9g"
    assert fingerprint_of(longrope, "--context", 128) != fingerprint_of(
        longrope, "--kv-cache-tokens", 128
    )
