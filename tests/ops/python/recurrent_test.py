"""The operators with state, against NumPy."""

import numpy as np
import pytest

from tests.ops.python.maths import sigmoid
from tests.ops.python.slots import assert_close, each_slot, i32, normal, ops, unwritten

TOKENS = 7
# One sequence in two steps. The second starts from the slot that the first has left.
STEPS = [
    (slice(0, 4), ops.StateBatch(i32([0, 4]), i32([ops.StateBatch.ZERO_STATE]), i32([1]))),
    (slice(4, 7), ops.StateBatch(i32([0, 3]), i32([1]), i32([0]))),
]


@each_slot(ops.CausalConvolution)
def test_causal_convolution(slot):
    x, filters, out = normal(TOKENS, 37), normal(37, 4), unwritten(TOKENS, 37)
    states = unwritten(2, 3, 37)
    for rows, batch in STEPS:
        slot(x[rows], filters.ravel(), batch, states, out[rows])
    sums = np.stack([np.convolve(x[:, c], filters[c, ::-1])[:TOKENS] for c in range(37)], 1)
    assert_close(out, sums * sigmoid(sums))
    assert_close(states[0], x[-3:], 0)


@each_slot(ops.DeltaGates)
def test_delta_gates(slot):
    speeds, biases = abs(normal(5)), normal(5, seed=1)
    decays, rates = 4 * normal(TOKENS, 5), 4 * normal(TOKENS, 5, seed=1)
    expected = np.exp(-speeds * np.logaddexp(0, decays + biases)), sigmoid(rates)
    slot(speeds, biases, decays, rates)
    assert_close(decays, expected[0])
    assert_close(rates, expected[1])


@each_slot(ops.Recurrence)
@pytest.mark.parametrize("delta_rule", [False, True])
def test_recurrence(slot, delta_rule):
    queries, keys, values = (
        normal(TOKENS, 2, 20),
        normal(TOKENS, 2, 20, seed=1) / 4,
        normal(7, 3, 37),
    )
    key_head_of, out = i32([0, 1, 1]), unwritten(*values.shape)
    decays, rates = (sigmoid(normal(TOKENS, 3, seed=s)).astype(np.float32) for s in (0, 1))
    states = unwritten(*ops.recurrent_state_geometry(2, 3, 20, 37, slot.device).shape)
    for rows, batch in STEPS:
        own_rates = rates[rows] if delta_rule else None
        inputs = ops.RecurrenceInputs(
            queries[rows], keys[rows], key_head_of, decays[rows], own_rates, scale=0.5
        )
        slot(values[rows], inputs, batch, states, out[rows])

    state = np.zeros((3, 20, 37))
    for token in range(TOKENS):
        key, update = keys[token, key_head_of], values[token]
        state *= decays[token, :, None, None]
        if delta_rule:
            update = rates[token, :, None] * (update - np.einsum("hkv,hk->hv", state, key))
        state += np.einsum("hk,hv->hkv", key, update)
        assert_close(out[token], 0.5 * np.einsum("hkv,hk->hv", state, queries[token, key_head_of]))
