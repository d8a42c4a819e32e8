"""Logprobs and attention snapshots from `lockstep serve`, against transformers."""

import json

import numpy as np
import pytest

from tests.support.checkpoints import TINY_MODEL_NAMES
from tests.support.cluster import serve
from tests.support.grpc_calls import ask, tokens_of
from tests.support.kernels import without_bf16_products
from tests.support.paths import SIMULATED, TINY_MODELS
from tests.support.protos import text_model_pb2
from tests.support.same_bits import assert_same_bits
from tests.support.scores import attention, logprobs_of, prompt_logprobs
from tests.support.simulator import needs_simulator

# Keys and queries have a deviation of about 1.3, as the logits do.
TOLERANCE = 1e-4


def inspect(server, tokens):
    return prompt_logprobs(server, tokens, top=2) | attention(server, tokens)


def assert_near(actual, expected, tolerance):
    """`actual` may be of a shorter prompt."""
    length = actual["keys"].shape[2]
    kept = expected["head_positions"] < length
    for part in ("keys", "queries"):
        np.testing.assert_allclose(
            actual[part][:, :, expected["head_positions"][kept]],
            expected[part][:, :, kept],
            rtol=0,
            atol=tolerance,
        )
    for part in ("logprobs", "top_logprobs"):
        np.testing.assert_allclose(
            actual[part], expected[part][: length - 1], rtol=0, atol=tolerance
        )


def assert_all_same_bits(actual, expected):
    for part, values in expected.items():
        assert_same_bits(actual[part], values)


@pytest.mark.parametrize("name", TINY_MODEL_NAMES)
def test_they_match_transformers_with_the_same_bits_at_any_size(name):
    expected = np.load(TINY_MODELS / name / "expected.npz")

    def run(tp, chunk):
        flags = ["--tp", tp, "--max-prefill-tokens", chunk, "--kv-cache-dtype", "f32"]
        with serve(TINY_MODELS / name, "--threads", 1, *flags) as server:
            return inspect(server, expected["tokens"].tolist())

    alone = run(1, 512)
    assert_near(alone, expected, TOLERANCE)
    assert_all_same_bits(run(2, 45), alone)
    assert_all_same_bits(run(3, 100), alone)


def test_recurrent_layers_are_left_out_and_the_others_keep_their_index():
    folder = TINY_MODELS / "qwen3_next"
    types = json.loads((folder / "config.json").read_text())["layer_types"]
    with_keys = [index for index, kind in enumerate(types) if kind != "linear_attention"]
    assert with_keys[0] > 0
    with serve(folder) as server:
        request = text_model_pb2.InspectAttentionRequest(prompt_ids=[1, 2, 3])
        layers = list(server.text_model.InspectAttention(request))
    assert [layer.layer for layer in layers] == with_keys
    assert {layer.num_layers for layer in layers} == {len(with_keys)}


def test_keys_are_given_before_the_cache_rounds_them():
    expected = np.load(TINY_MODELS / "qwen3" / "expected.npz")
    env = without_bf16_products()
    with serve(TINY_MODELS / "qwen3", "--kv-cache-dtype", "f16", env=env) as server:
        first_layer = attention(server, expected["tokens"].tolist())["keys"][0]
    np.testing.assert_allclose(
        first_layer[:, expected["head_positions"]], expected["keys"][0], rtol=0, atol=TOLERANCE
    )


@needs_simulator
def test_on_simulated_gpus_with_penalties():
    folder = TINY_MODELS / "qwen2"  # Its one KV head is on every rank.
    expected = np.load(folder / "expected.npz")
    tokens = expected["tokens"][:40].tolist()
    options = {"max_tokens": 10, "temperature": 0, "logprobs": 2, "logit_bias": {5: 9, 6: 9}}

    def generate(server, **penalties):
        return tokens_of(ask(server, prompt_ids=tokens, options=options | penalties))

    def run(server):
        answer = generate(server, repeat_penalty=1.2, frequency_penalty=2)
        scores = {f"answer {part}": values for part, values in logprobs_of(answer).items()}
        return [token.id for token in answer], inspect(server, tokens) | scores

    with serve(folder) as server:
        cpu_answer, _ = run(server)
        assert [token.id for token in generate(server)] != cpu_answer
    results = []
    for tp in (1, 2, 3):
        with serve(folder, "--tp", tp, "--kv-cache-tokens", 512, program=SIMULATED) as server:
            assert server.text_model.Info(text_model_pb2.InfoRequest()).device == "cuda"
            answer, scores = run(server)
        assert answer == cpu_answer
        results.append(scores)
        assert_all_same_bits(scores, results[0])
    # Tensor cores round the activations to f16.
    assert_near(results[0], expected, 2e-2)
