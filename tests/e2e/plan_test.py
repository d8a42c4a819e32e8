"""`lockstep models --plan`, against published counts and checkpoints."""

import json
import math
import shutil
from dataclasses import replace

import pytest

from tests.support.checkpoints import FAMILY_NAMES, copy_tiny_model, read_tensors
from tests.support.lifecycle import run
from tests.support.paths import PUBLISHER_DATA, TINY_MODELS
from tests.support.shapes import QWEN3_30B_A3B_CUT

CONFIGS = PUBLISHER_DATA / "configs"
needs_configs = pytest.mark.skipif(not CONFIGS.exists(), reason="no publishers' configs")

# The parameters that transformers counts in each, with a tied head once.
PARAMETERS = {
    "Qwen--Qwen3-0.6B": 596_049_920,
    "Qwen--Qwen3-8B": 8_190_735_360,
    "Qwen--Qwen3-30B-A3B": 30_532_122_624,
    "meta-llama--Meta-Llama-3.1-8B": 8_030_261_248,
    "meta-llama--Meta-Llama-3.1-70B": 70_553_706_496,
}
REFUSALS = {
    "Qwen--Qwen3-32B-FP8": 'the quantization "fp8"',
    "Qwen--Qwen3-VL-2B-Instruct": '`model_type` is "qwen3_vl"',
    "deepseek-ai--DeepSeek-V3": '`model_type` is "deepseek_v3"',
}


def heads(cell):
    first, _, last = cell.partition("-")
    return list(range(int(first), int(last or first) + 1))


def plan(model, *flags):
    """The ranks' rows, and the row of totals."""
    result = run("models", "--plan", model, *flags)
    assert (result.returncode, result.stderr) == (0, "")
    names, *rows = (line.split() for line in result.stdout.splitlines()[1:])
    parsers = [str, heads, heads, int, int, int]
    *ranks, total = (
        {name: parse(cell) for name, parse, cell in zip(names, parsers, row, strict=True)}
        for row in rows
    )
    for column in names[3:]:
        assert total[column] == sum(rank[column] for rank in ranks)
    assert [head for rank in ranks for head in rank["QUERY_HEADS"]] == total["QUERY_HEADS"]
    return ranks, total


@needs_configs
@pytest.mark.parametrize("tp", [1, 3, 16])
@pytest.mark.parametrize("name", PARAMETERS)
def test_a_published_config(name, tp):
    config = json.loads((CONFIGS / f"{name}.json").read_text())
    layers, hidden = config["num_hidden_layers"], config["hidden_size"]
    query_heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    head_dim = config.get("head_dim", hidden // query_heads)
    ranks, total = plan(CONFIGS / f"{name}.json", "--tp", tp)

    assert (len(ranks), len(total["QUERY_HEADS"])) == (tp, query_heads)
    for rank in ranks:
        needed = {head * kv_heads // query_heads for head in rank["QUERY_HEADS"]}
        assert rank["KV_HEADS"] == sorted(needed)
        assert rank["KV_BYTES_PER_TOKEN"] == layers * len(needed) * 2 * head_dim * 2
        assert rank["STATE_BYTES_PER_REQUEST"] == 0

    # Every rank holds the routers, the norms as f32, and its own copy of a shared KV head.
    norms = hidden + layers * (
        2 * hidden + (2 * head_dim if "qwen3" in config["model_type"] else 0)
    )
    routers = layers * hidden * config.get("num_experts", 0)
    copies = sum(len(rank["KV_HEADS"]) for rank in ranks) - kv_heads
    matrices = (
        PARAMETERS[name] - norms + (tp - 1) * routers + copies * layers * 2 * head_dim * hidden
    )
    assert total["WEIGHT_BYTES"] == pytest.approx(
        2 * matrices + 4 * tp * norms, abs=1024 * layers * tp
    )


@needs_configs
@pytest.mark.parametrize("name", REFUSALS)
def test_an_unsupported_config_says_why(tmp_path, name):
    shutil.copy(CONFIGS / f"{name}.json", tmp_path / "config.json")
    result = run("models", "--plan", tmp_path, "--tp", 2)
    assert (result.returncode, result.stdout) == (1, "")
    assert REFUSALS[name] in result.stderr


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_every_family_needs_only_its_config(tmp_path, name):
    shutil.copy(TINY_MODELS / name / "config.json", tmp_path)
    (tmp_path / "tokenizer.json").touch()  # Serving would refuse it.
    _, total = plan(tmp_path)
    tensors = read_tensors(TINY_MODELS / name / "model.safetensors").values()
    stored = sum(len(tensor.data) for tensor in tensors)
    # Rows are padded to whole panels, which shows in so small a model.
    assert stored <= total["WEIGHT_BYTES"] < 2.5 * stored
    recurrent = name in ("qwen3_next", "minicpm_sala")
    assert (total["STATE_BYTES_PER_REQUEST"] > 0) == recurrent
    assert len(plan(tmp_path, "--tp", 3)[0]) == 3


def test_the_cache_type_follows_the_weights_or_the_flag():
    def kv_bytes(name, *flags):
        return plan(TINY_MODELS / name, *flags)[1]["KV_BYTES_PER_TOKEN"]

    assert kv_bytes("llama", "--kv-cache-dtype", "f32") == 2 * kv_bytes("llama")
    assert kv_bytes("gpt2") == 2 * kv_bytes("gpt2", "--kv-cache-dtype", "f16")


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("name", "bits"), [("int8", 8.5), ("int4", 4.5)])
def test_quantizing_keeps_the_table_and_the_head_at_8_bits_and_the_routers_as_stored(
    tmp_path, name, bits, tied
):
    shape = replace(QWEN3_30B_A3B_CUT, vocabulary=9600, tied=tied)
    (tmp_path / "config.json").write_text(json.dumps(shape.config() | {"dtype": "bfloat16"}))

    def bits_of(tensor, sizes):
        if len(sizes) == 1:
            return 32
        if tensor.endswith("mlp.gate.weight"):
            return 16
        return bits if ".layers." in tensor else 8.5

    expected = sum(bits_of(*tensor) * math.prod(tensor[1]) / 8 for tensor in shape.tensors())
    _, total = plan(tmp_path, "--quantize", name)
    assert total["WEIGHT_BYTES"] == pytest.approx(expected, abs=1024 * shape.layers)


def test_quantizing_leaves_a_vision_tower_and_its_projector_as_stored(tmp_path):
    def saving(folder):
        return (
            plan(folder)[1]["WEIGHT_BYTES"] - plan(folder, "--quantize", "int4")[1]["WEIGHT_BYTES"]
        )

    vision = json.loads((TINY_MODELS / "gemma3" / "config.json").read_text())["vision_config"]
    vision["hidden_size"] *= 8
    larger = copy_tiny_model("gemma3", tmp_path, vision_config=vision)
    assert saving(larger) == saving(TINY_MODELS / "gemma3") > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--plan", TINY_MODELS / "gpt2", "--tp", 6], "only 5 query heads"),
        (["--plan", TINY_MODELS / "gpt2", "--tp", 0], "--tp"),
        (["--plan", TINY_MODELS], "config.json"),
        (["--plan", TINY_MODELS / "gpt2", TINY_MODELS], "one model"),
        (["--plan", TINY_MODELS / "gpt2", "--quantize", "q4_0"], "one of none, int8, int4"),
        (["--tp", 2], "need --plan"),
        (["--quantize", "int4"], "need --plan"),
    ],
)
def test_bad_arguments(words, message):
    result = run("models", *words)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
