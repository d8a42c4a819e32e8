"""The operators on logits and token ids, against NumPy."""

import numpy as np
import pytest

from tests.ops.python.maths import softmax
from tests.ops.python.slots import assert_close, each_slot, f32, i32, normal, ops, unwritten

VOCABULARY = 300


def uniform(seed, position):
    """The first 64 bits of Philox4x32-10, as a share of their range."""
    x, keys = [position, 0, 0, 0], [seed % 2**32, seed >> 32]
    for _ in range(10):
        first, second = divmod(0xD2511F53 * x[0], 2**32), divmod(0xCD9E8D57 * x[2], 2**32)
        x = [second[0] ^ x[1] ^ keys[0], second[1], first[0] ^ x[3] ^ keys[1], first[1]]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return (x[1] << 32 | x[0]) / 2**64


def drawn(logits, temperature, top_k, top_p, min_p, point):
    ranked = np.argsort(-logits, kind="stable")[: top_k or None]
    if temperature == 0:
        return ranked[0]
    shares = softmax(logits[ranked] / temperature)
    kept = (shares.cumsum() - shares < (top_p or 1)) & (shares >= min_p * shares[0])
    by_id = np.zeros(VOCABULARY)
    by_id[ranked[kept]] = shares[kept]
    return np.searchsorted(by_id.cumsum(), point * by_id.sum(), side="right")


@each_slot(ops.Sample)
@pytest.mark.parametrize(
    "settings", [(0, 0, 0, 0), (1, 0, 0, 0), (0.7, 5, 0, 0), (1, 40, 0.6, 0), (1.5, 0, 0, 0.2)]
)
def test_sample(slot, settings):
    rows, seed = 6, 7 << 32 | 11
    logits, out = 2 * normal(rows, VOCABULARY), i32([-2] * rows)
    logits[-1, 9] = np.nan
    temperature, top_k, top_p, min_p = ([value] * rows for value in settings)
    seeds, positions = i32([[11, 7]] * rows), i32(range(rows))
    params = ops.SamplingRows(
        f32(temperature), i32(top_k), f32(top_p), f32(min_p), seeds, positions
    )
    slot(logits, params, out)
    expected = [drawn(logits[row], *settings, uniform(seed, row)) for row in range(rows - 1)]
    assert out.tolist() == [*expected, ops.Sample.NO_TOKEN]


@each_slot(ops.ScoreTokens)
def test_score_tokens(slot):
    logits = 3 * normal(2, VOCABULARY)
    queries = ops.ScoreQueries(
        rows=i32([1, 0, 1]), tokens=i32([5, 299, 0]), top_counts=i32([4] * 3)
    )
    out = ops.ScoreRows(unwritten(3), i32(np.full((3, 4), -2)), unwritten(3, 4))
    slot(logits, queries, out)
    logprobs = np.log(softmax(logits))
    assert_close(out.logprobs, logprobs[queries.rows, queries.tokens])
    assert_close(out.top_tokens, np.argsort(-logprobs)[queries.rows, :4], 0)
    assert_close(out.top_logprobs, -np.sort(-logprobs)[queries.rows, :4])


@each_slot(ops.AdjustLogits)
def test_adjust_logits(slot):
    logits, out = normal(2, VOCABULARY), unwritten(2, VOCABULARY)
    logits[1, [7, 8]] = 3, -3
    bias = ops.BiasRows(i32([[0, 2], [2, 3]]), i32([4, 299, 7]), f32([1.5, -np.inf, 1]))
    penalty = ops.PenaltyRows(
        i32([[0, 0], [0, 3]]), i32([7, 8, 7]), f32([[1, 0, 0], [2, 0.5, 0.25]])
    )
    slot(logits, bias, penalty, out)
    expected = logits.copy()
    expected[[0, 0, 1], bias.tokens] += bias.biases
    counts = np.bincount(penalty.tokens, minlength=VOCABULARY)
    row = expected[1]
    expected[1] = np.where(counts, np.where(row > 0, row / 2, row * 2) - 0.5 - 0.25 * counts, row)
    assert_close(out, expected, 0)


@each_slot(ops.FeedTokens)
def test_feed_tokens(slot):
    sampled, tokens = i32([50, -1, 70]), i32([4, -3, -1, -2, 0])
    expected = [token if token >= 0 else max(sampled[-1 - token], 0) for token in tokens]
    slot(sampled, tokens)
    assert tokens.tolist() == expected
