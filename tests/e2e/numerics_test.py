"""`--numerics fast`: layers sharded by input, and cuBLASLt on a GPU."""

import os

import numpy as np
import pytest

from tests.support.checkpoints import TINY_MODEL_NAMES
from tests.support.cluster import ANY_PORT, worker, worker_group
from tests.support.logits import collect_logits, logits_at
from tests.support.paths import SIMULATED, TINY_MODELS
from tests.support.simulator import needs_simulator

FAST = ["--numerics", "fast", "--threads", 1, "--kv-cache-tokens", 512]


def assert_matches_transformers(group, name, tolerance):
    expected = np.load(TINY_MODELS / name / "expected.npz")
    # The prefix cache makes the last two a decode step and a step of two tokens.
    positions = expected["positions"][:6]
    actual = logits_at(group.stub, expected["tokens"], positions)
    np.testing.assert_allclose(actual, expected["logits"][:6], rtol=0, atol=tolerance)


def cublas_lt(behavior):
    return {"program": SIMULATED, "env": os.environ | {"LOCKSTEP_SIMULATED_CUBLAS_LT": behavior}}


# No width is a multiple of 2 or 3 panels, and one of three ranks gets none of gpt2_scaled's MLP.
@pytest.mark.parametrize(("name", "tp"), [("qwen3", 2), *((name, 3) for name in TINY_MODEL_NAMES)])
def test_logits_match_transformers(name, tp):
    with worker_group(TINY_MODELS / name, tp, *FAST, "--kv-cache-dtype", "f32") as group:
        assert "does not use" not in group.ranks[0].log
        assert_matches_transformers(group, name, 1e-4)


@needs_simulator
@pytest.mark.parametrize(("name", "tp", "tolerance"), [("gpt2", 3, 1e-4), ("qwen2", 2, 3e-2)])
def test_logits_match_transformers_on_gpus(name, tp, tolerance):
    with worker_group(TINY_MODELS / name, tp, *FAST, program=SIMULATED) as group:
        assert_matches_transformers(group, name, tolerance)
        # Later tokens come from a graph, and must be what a prompt gives.
        prompt = list(range(100, 110))
        decoded = collect_logits(group.stub, prompt, max_tokens=4)
        prefilled = collect_logits(group.stub, prompt + decoded.tokens[:-1], max_tokens=1)
    np.testing.assert_allclose(decoded.logits[-1], prefilled.logits[0], rtol=0, atol=tolerance)


@needs_simulator
def test_cublas_lt_multiplies_unless_it_is_absent_which_is_said_once():
    def run(behavior):
        with worker_group(TINY_MODELS / "llama", 1, *FAST, **cublas_lt(behavior)) as group:
            logits = collect_logits(group.stub, [5, 6, 7], max_tokens=1).logits
        return logits, group.ranks[0].log.count("Lockstep's own kernels")

    theirs, warnings_with = run("split")
    ours, warnings_without = run("broken")
    assert (warnings_with, warnings_without) == (0, 1)
    assert 0 < np.abs(theirs - ours).max() < 0.15


@needs_simulator
def test_a_worker_refuses_to_serve_if_cublas_lt_is_wrong():
    with worker(TINY_MODELS / "llama", 0, 1, ANY_PORT, *FAST, **cublas_lt("wrong")) as process:
        assert process.wait() == 1
        assert "Gemm by cuBLASLt (bf16" in process.log
        assert "ready after" not in process.log
