"""Real checkpoints against transformers in f32. Run with -s to see the differences."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.reference import make_tiny_models, tiny_model
from tests.support.checkpoints import copy_tiny_model
from tests.support.cluster import serve, worker_group
from tests.support.kernels import without_bf16_products
from tests.support.logits import finish_logits, start_logits
from tests.support.paths import TINY_MODELS
from tests.support.published import published_model
from tests.support.same_bits import assert_same_bits
from tests.support.scores import attention, prompt_logprobs
from tests.support.text_models import DEFAULT_MODEL

# The largest difference in a logit, by the KV cache's type. GPT-2's logits are near -100, and
# transformers' own differ by 0.0035 between f32 and f64.
TOLERANCES = {
    DEFAULT_MODEL: {"f32": 2e-3, "f16": 0.1},
    "openai-community/gpt2": {"f32": 2e-2},
}
NEW_TOKENS = 64
PROMPTS = [
    "The capital of France is",
    "Write a short story about a lighthouse keeper who",
    "def fibonacci(n):\n",
    "Explain why the sky is blue, in simple words.",
    "1, 1, 2, 3, 5, 8,",
    "Übersetze ins Englische: Der Zug fährt um acht Uhr ab.",
    "List the planets of the solar system, and one fact about each:",
    "SELECT name, COUNT(*) FROM orders",
    "東京は日本の首都です。🙂 What does that sentence say?",
    "".join(f"On day {day} the ship made {day * 7 % 31} miles. " for day in range(45)),
]


@torch.no_grad()
def greedy(model, prompt):
    ids = torch.tensor([prompt])
    settings = {"do_sample": False, "max_new_tokens": NEW_TOKENS, "eos_token_id": None}
    return model.generate(ids, attention_mask=torch.ones_like(ids), **settings)[
        0, len(prompt) :
    ].tolist()


@torch.no_grad()
def logits_behind(model, prompt, tokens):
    ids = torch.tensor([prompt + tokens[:-1]])
    return model(ids, logits_to_keep=len(tokens)).logits[0].numpy()


@pytest.mark.parametrize("name", TOLERANCES)
def test_logits_and_greedy_tokens_match(name):
    folder = published_model(name)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompts = AutoTokenizer.from_pretrained(folder)(PROMPTS).input_ids
    greedy_tokens = [greedy(model, prompt) for prompt in prompts]

    env = without_bf16_products()
    for kv_dtype, tolerance in TOLERANCES[name].items():
        with worker_group(folder, 2, "--kv-cache-dtype", kv_dtype, env=env) as group:
            calls = [start_logits(group.stub, prompt, max_tokens=NEW_TOKENS) for prompt in prompts]
            results = [finish_logits(call) for call in calls]
        largest, near_ties = 0.0, 0
        for prompt, result, tokens in zip(prompts, results, greedy_tokens, strict=True):
            expected = logits_behind(model, prompt, result.tokens)
            np.testing.assert_allclose(result.logits, expected, rtol=0, atol=tolerance)
            largest = max(largest, np.abs(result.logits - expected).max())
            if result.tokens != tokens:
                near_ties += 1
                at = np.flatnonzero(np.array(result.tokens) != tokens)[0]
                assert expected[at, tokens[at]] - expected[at, result.tokens[at]] < tolerance
        print(f"\n{name}, {kv_dtype} KV: within {largest:.2g}, {near_ties=}")


def test_prompt_logprobs_and_attention_match():
    folder = published_model(DEFAULT_MODEL)
    prompt = AutoTokenizer.from_pretrained(folder)(" ".join(PROMPTS[:-1])).input_ids
    expected = tiny_model.prefill(folder, prompt)
    expected["logprobs"] = expected["logprobs"][np.arange(len(prompt) - 1), prompt[1:]]

    def run(tp):
        with serve(folder, "--tp", tp, "--kv-cache-dtype", "f32") as server:
            return prompt_logprobs(server, prompt, top=0) | attention(server, prompt)

    alone, sharded = run(1), run(2)
    for part in ("logprobs", "keys", "queries"):
        print(f"\n{part}: within {np.abs(alone[part] - expected[part]).max():.2g}")
        np.testing.assert_allclose(alone[part], expected[part], rtol=0, atol=2e-3)
        assert_same_bits(sharded[part], alone[part])


def test_the_plain_decoder_agrees_with_transformers_on_longrope_and_the_scalars(tmp_path):
    """transformers' Granite is FM9G with other names for the three constants."""
    folder = copy_tiny_model(
        "fm9g",
        tmp_path,
        model_type="granite",
        embedding_multiplier=3.0,
        residual_multiplier=0.9 / 2**0.5,
        logits_scaling=42 / 32,
        attention_multiplier=10**-0.5,
    )
    expected = np.load(folder / "expected.npz")
    logits = tiny_model.prefill(folder, expected["tokens"].tolist())["logits"]
    np.testing.assert_allclose(logits[expected["positions"]], expected["logits"], rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", make_tiny_models.MODELS)
def test_the_committed_values_are_what_transformers_gives(name):
    expected = np.load(TINY_MODELS / name / "expected.npz")
    model = make_tiny_models.MODELS[name]
    for part, values in model.reference(TINY_MODELS / name, expected["tokens"]).items():
        if expected[part].dtype.kind == "U":  # The changes to the config that make a variant.
            assert values == expected[part]
        else:
            np.testing.assert_allclose(values, expected[part], rtol=0, atol=1e-4)
