"""Real checkpoints against transformers in f32. Run with -s to see the differences."""

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.reference import make_tiny_models
from tests.support.cluster import finish_logits, start_logits, worker_group
from tests.support.paths import TINY_MODELS

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "Qwen/Qwen3-0.6B"]
# The largest difference in a logit, by the KV cache's type.
TOLERANCE = {"f32": 2e-3, "f16": 0.1}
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


@pytest.fixture(scope="module", params=MODELS)
def reference(request):
    """The model's folder, the model, the prompts' ids, and transformers' greedy tokens."""
    try:
        folder = snapshot_download(request.param, allow_patterns=["*.json", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"{request.param} cannot be had: {str(error).splitlines()[0]}")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompts = [tokenizer.encode(prompt) for prompt in PROMPTS]
    return folder, model, prompts, [greedy(model, prompt) for prompt in prompts]


@torch.no_grad()
def greedy(model, prompt):
    tokens, ids, cache = [], prompt, None
    while len(tokens) < NEW_TOKENS:
        output = model(torch.tensor([ids]), past_key_values=cache, use_cache=True)
        ids, cache = [int(output.logits[0, -1].argmax())], output.past_key_values
        tokens += ids
    return tokens


@pytest.mark.parametrize("kv_dtype", TOLERANCE)
def test_logits_and_greedy_tokens_match(reference, kv_dtype):
    folder, model, prompts, expected_tokens = reference
    with worker_group(folder, 2, "--kv-cache-dtype", kv_dtype) as group:
        calls = [start_logits(group.stub, prompt, max_tokens=NEW_TOKENS) for prompt in prompts]
        results = [finish_logits(call) for call in calls]

    largest, near_ties = 0.0, 0
    for prompt, result, tokens in zip(prompts, results, expected_tokens, strict=True):
        with torch.no_grad():
            logits = model(torch.tensor([prompt + result.tokens[:-1]])).logits[0]
        expected = logits[-NEW_TOKENS:].numpy()
        largest = max(largest, np.abs(result.logits - expected).max())
        np.testing.assert_allclose(result.logits, expected, rtol=0, atol=TOLERANCE[kv_dtype])
        if result.tokens != tokens:
            near_ties += 1
            at = np.flatnonzero(np.array(result.tokens) != tokens)[0]
            gap = expected[at, tokens[at]] - expected[at, result.tokens[at]]
            assert gap < TOLERANCE[kv_dtype]
    print(f"\n{model.config.model_type}, {kv_dtype} KV: within {largest:.2g}, {near_ties=}")


@pytest.mark.parametrize("name", make_tiny_models.MODELS)
def test_the_committed_logits_are_what_transformers_gives(name):
    expected = np.load(TINY_MODELS / name / "expected.npz")
    logits = make_tiny_models.reference_logits(TINY_MODELS / name, expected["tokens"])
    np.testing.assert_allclose(logits, expected["logits"], rtol=0, atol=1e-4)
