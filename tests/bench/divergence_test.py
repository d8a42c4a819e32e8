import numpy as np
import pytest

from tests.bench.divergence import kl_divergence


def log_softmax(logits):
    exact = logits.astype(np.float64)
    return exact - np.log(np.exp(exact).sum(axis=1, keepdims=True))


@pytest.mark.parametrize("noise", [1e-4, 1e-2, 3])
def test_matches_the_definition_in_f64(noise):
    random = np.random.default_rng(0)
    reference = 4 * random.standard_normal((8, 5000), dtype=np.float32)
    other = reference + 1 + noise * random.standard_normal(reference.shape, dtype=np.float32)
    log_p, log_q = log_softmax(reference), log_softmax(other)
    expected = (np.exp(log_p) * (log_p - log_q)).sum(axis=1)
    assert kl_divergence(reference, other) == pytest.approx(expected, rel=0.01)
