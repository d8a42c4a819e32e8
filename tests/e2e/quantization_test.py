"""What --quantize and the 8-bit KV cache do to the logits, the memory and the model's identity."""

import json
import math

import numpy as np
import pytest

from tests.support.checkpoints import (
    FAMILY_NAMES,
    TINY,
    RawTensor,
    copy_tiny_model,
    edited_tensors,
    write_tensors,
)
from tests.support.cluster import ANY_PORT, fingerprint_of, serve, worker, worker_group
from tests.support.formats import FORMATS
from tests.support.lifecycle import peak_bytes
from tests.support.logits import logits_at, logits_of
from tests.support.paths import TINY_MODELS
from tests.support.protos import text_model_pb2
from tests.support.same_bits import assert_same_bits
from tests.support.shapes import Shape

# Of a position's error over the logits' own deviation, at the median position. These small random
# models magnify any rounding several times, but unrelated logits would give 1.4.
# The lower bound shows that the format was used.
ERROR_BOUNDS = {"int8": (0.005, 0.08), "int4": (0.08, 0.6), "int8_cache": (0.001, 0.08)}


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_logits_stay_near_those_of_transformers(name, format_name):
    expected = np.load(TINY_MODELS / name / "expected.npz")
    with worker_group(TINY_MODELS / name, 1, "--threads", 1, *FORMATS[format_name]) as group:
        actual = logits_at(group.stub, expected["tokens"], expected["positions"])
    errors = np.sqrt(np.square(actual - expected["logits"]).mean(axis=1)) / expected["logits"].std()
    least, most = ERROR_BOUNDS[format_name]
    assert least < np.median(errors) < most


@pytest.mark.parametrize(("name", "part"), [("qwen2", "k_proj"), ("qwen3_moe", "experts.1.")])
def test_the_type_that_a_value_is_stored_in_does_not_change_its_rounding(tmp_path, name, part):
    folder = copy_tiny_model(name, tmp_path)
    with edited_tensors(folder) as tensors:
        widened = {key: tensor.widened() for key, tensor in tensors.items() if part in key}
        assert widened
        tensors |= widened
    int4 = FORMATS["int4"]
    assert_same_bits(logits_of(folder, *int4), logits_of(TINY_MODELS / name, *int4))


@pytest.mark.parametrize("name", ["llama", "qwen3_moe"])
def test_fast_numerics_round_the_same_groups(name):
    """The heads of these models end inside groups. Other groups would differ by int4's error."""
    exact = logits_of(TINY_MODELS / name, *FORMATS["int4"], max_tokens=1)
    fast = logits_of(TINY_MODELS / name, *FORMATS["int4"], "--numerics", "fast", tp=2, max_tokens=1)
    assert (fast - exact).std() < 0.03 * exact.std()


def test_loading_holds_little_more_than_the_quantized_weights(tmp_path):
    shape = Shape("wide", "llama", 512, 1024, 8192, 1, 8, 8, 128, 64)
    values = np.random.default_rng(0).integers(0x3A00, 0x3C00, 512, dtype="<u2").tobytes()
    tensors = {
        name: RawTensor("BF16", list(sizes), values * (math.prod(sizes) // 512))
        for name, sizes in shape.tensors()
    }
    write_tensors(tmp_path / "model.safetensors", tensors)
    (tmp_path / "config.json").write_text(json.dumps(shape.config()))

    def peak(*flags):
        with worker_group(tmp_path, 1, "--threads", 2, *flags) as group:
            return peak_bytes(group.ranks[0].popen.pid)

    # 4.5 bits in place of 16 save 72%. Holding the largest matrix whole would cost 56%.
    assert peak() - peak(*FORMATS["int4"]) > 0.6 * shape.weight_bytes


@pytest.mark.parametrize(
    ("name", "bits", "group"), [("none", 0, 0), ("int8", 8, 32), ("int4", 4, 32)]
)
def test_info_and_the_log_name_the_format_that_a_config_file_asks_for(tmp_path, name, bits, group):
    (tmp_path / "serve.yaml").write_text(f"quantize: {name}\nspeculate: off\n")
    with serve(TINY_MODELS / "gpt2", "--config", tmp_path / "serve.yaml") as server:
        info = server.text_model.Info(text_model_pb2.InfoRequest())
        assert (info.quant_bits, info.quant_group) == (bits, group)
        server.process.wait_for(f"MB of {name} weights" if bits else "MB of weights")
        # The checkpoint is f32.
        server.process.wait_for("f16 KV cache" if bits else "f32 KV cache")


def test_each_format_has_a_fingerprint_of_its_own():
    seen = {fingerprint_of(TINY, *flags) for flags in [(), *FORMATS.values()]}
    assert len(seen) == 1 + len(FORMATS)


def test_a_rank_with_another_format_is_refused():
    folder = TINY_MODELS / "llama"
    with (
        worker(folder, 0, 2, ANY_PORT, *FORMATS["int8"]) as leader,
        worker(folder, 1, 2, leader.address(), *FORMATS["int4"]) as follower,
    ):
        assert follower.wait() == 1
        assert "--quantize int4" in follower.log
        assert "--quantize int8" in follower.log
