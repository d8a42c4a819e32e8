"""A model that cannot be served ends `serve` with one message that names the cause."""

import json

import pytest

from tests.support.checkpoints import copy_tiny_model, edited_tensors
from tests.support.lifecycle import assert_refused

UP_PROJECTION = "model.layers.1.mlp.up_proj.weight"


@pytest.mark.parametrize(
    ("changes", "fragments"),
    [
        ({"model_type": "mamba"}, ["config.json", '`model_type` is "mamba"', ", llama, "]),
        ({"model_type": ..., "architectures": ...}, ["config.json", "`model_type` is missing"]),
        ({"hidden_size": "big"}, ["config.json", "`hidden_size` must be an integer", '"big"']),
        ({"num_key_value_heads": 4}, ["config.json", "`num_key_value_heads` (4) must divide"]),
        ({"num_hidden_layers": 10**6}, ["config.json", "number of layers"]),
        ({"hidden_act": "mish"}, ["config.json", '`hidden_act` is "mish"']),
        ({"rope_scaling": {"type": "dynamic"}}, ['`rope_scaling.type` is "dynamic"', "yarn"]),
        ({"rope_parameters": {"rope_type": "linear"}}, ["`rope_parameters.factor` is missing"]),
        ({"use_sliding_window": True}, ["config.json", "`use_sliding_window`"]),
        ({"quantization_config": {"quant_method": "awq"}}, ['quantization "awq"', "bf16"]),
        ({"intermediate_size": 80}, ["model.safetensors", "gate_proj", "[75, 42]", "[80, 42]"]),
        ({"num_hidden_layers": 3}, ["no tensor `model.layers.2."]),
    ],
)
def test_a_bad_config(tmp_path, changes, fragments):
    assert_refused(copy_tiny_model("llama", tmp_path, **changes), *fragments)


@pytest.mark.parametrize(
    ("name", "changes", "fragment"),
    [
        ("fm9g", {"scale_emb": 0}, "`scale_emb` must be a positive number"),
        ("gemma3_text", {"query_pre_attn_scalar": 1e300}, "a positive number from 1e-30 to 1e30"),
        ("fm9g", {"num_experts": 8}, "`num_experts` is set"),
        ("fm9g", {"head_dim": 12}, "`rope_scaling.long_factor` must list 6 positive"),
        ("mistral", {"sliding_window": 0}, "`sliding_window` must be an integer"),
        ("mistral", {"layer_types": ["linear_attention"] * 2}, 'holds "linear_attention"'),
        ("gemma3_text", {"layer_types": ["full_attention"]}, "`layer_types` lists 1 layers"),
        ("gemma3_text", {"final_logit_softcapping": 30}, "`final_logit_softcapping`"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "generates no text"),
    ],
)
def test_a_bad_config_of_another_family(tmp_path, name, changes, fragment):
    assert_refused(copy_tiny_model(name, tmp_path, **changes), fragment, flags=())


def test_an_untied_model_without_its_head(tmp_path):
    folder = copy_tiny_model("qwen3", tmp_path, tie_word_embeddings=False)
    assert_refused(folder, "no tensor `lm_head.weight`")


def test_a_model_too_large_for_memory(tmp_path):
    folder = copy_tiny_model("llama", tmp_path, hidden_size=2**20, intermediate_size=2**24)
    assert_refused(folder, "GB", "too large for memory", flags=["--random-weights", "--tp", 2])


@pytest.mark.parametrize(
    "changes",
    [
        {"linear_num_key_heads": 3},
        {"linear_num_value_heads": 2**24},
        {"linear_key_head_dim": 257},
        {"linear_value_head_dim": -1},
        {"linear_conv_kernel_dim": 17},
        {"full_attention_interval": 0, "layer_types": ...},
        {"layer_types": ["linear_attention"]},
        {"layer_types": ["sliding_attention"] * 3},
        {"hidden_act": "gelu"},
    ],
)
def test_a_bad_key_of_a_linear_layer(tmp_path, changes):
    assert_refused(copy_tiny_model("qwen3_next", tmp_path, **changes), f"`{next(iter(changes))}`")


def test_more_ranks_than_heads(tmp_path):
    assert_refused(copy_tiny_model("gpt2", tmp_path), "only 5 query heads", flags=["--tp", 6])


@pytest.mark.parametrize(
    ("damage", "fragment"),
    [
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:100], "truncated"),
        (lambda content: b"", "truncated"),
        (lambda content: b"<html>Not Found</html>", "not a safetensors file"),
        (lambda content: content[:8] + b"?" + content[9:], "not a JSON object"),
        (lambda content: content.replace(b'"shape"', b'"shame"'), "malformed"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_damaged_shard(tmp_path, damage, fragment):
    folder = copy_tiny_model("llama_biased", tmp_path)
    shard = sorted(folder.glob("*.safetensors"))[1]
    shard.write_bytes(damage(shard.read_bytes()))
    assert_refused(folder, shard.name, fragment)


@pytest.mark.parametrize(
    ("name", "pattern", "fragment"),
    [
        ("llama_biased", "model-00002-*", "is missing, but model.safetensors.index.json lists it"),
        ("llama", "model.safetensors", "--random-weights"),
        ("llama", "config.json", "--model"),
    ],
)
def test_a_missing_file(tmp_path, name, pattern, fragment):
    folder = copy_tiny_model(name, tmp_path)
    (file,) = folder.glob(pattern)
    file.unlink()
    assert_refused(folder, file.name, fragment)


def test_an_index_that_points_out_of_its_folder(tmp_path):
    folder = copy_tiny_model("llama_biased", tmp_path)
    index = {"weight_map": {UP_PROJECTION: "../other.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert_refused(folder, "index.json", "same folder")


@pytest.mark.parametrize(("dtype", "fragment"), [("I16", "is I16"), ("F32", "its shape needs")])
def test_a_tensor_of_the_wrong_type(tmp_path, dtype, fragment):
    folder = copy_tiny_model("llama", tmp_path)
    with edited_tensors(folder) as tensors:
        tensors[UP_PROJECTION].dtype = dtype
    assert_refused(folder, UP_PROJECTION, fragment)
