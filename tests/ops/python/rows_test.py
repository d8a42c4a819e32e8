"""The operators that work row by row, against NumPy."""

import math

import numpy as np
import pytest

from tests.ops.python.maths import normalized, rotated, sigmoid
from tests.ops.python.slots import assert_close, each_slot, f32, i32, normal, ops, unwritten

ROWS, WIDTH = 3, 37
ACTIVATIONS = {
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": sigmoid,
}
NORMS = [
    ops.NormParams("rms", 1e-2, normal(WIDTH)),
    ops.NormParams("layer", 1e-2, normal(WIDTH), normal(WIDTH, seed=1)),
]


@each_slot(ops.Activation)
@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_activation(slot, kind):
    x, gate, out = 3 * normal(ROWS, WIDTH), normal(ROWS, WIDTH, seed=1), unwritten(ROWS, WIDTH)
    slot(x, None, kind, out)
    assert_close(out, ACTIVATIONS[kind](x))
    slot(x, gate, kind, out)
    assert_close(out, ACTIVATIONS[kind](x) * gate)


@each_slot(ops.Activation)
def test_a_sigmoid_keeps_nan(slot):
    out = np.zeros((1, 3), np.float32)
    slot(f32([[0, np.nan, 0]]), None, "sigmoid", out)
    np.testing.assert_array_equal(out, [[0.5, np.nan, 0.5]])


@each_slot(ops.AddBias)
def test_add_bias(slot):
    bias, x = normal(WIDTH), normal(ROWS, WIDTH)
    expected = x + bias
    slot(bias, x)
    assert_close(x, expected, 0)


@each_slot(ops.Scale)
def test_scale(slot):
    x = normal(ROWS, WIDTH)
    expected = x * np.float32(0.3)
    slot(x, 0.3)
    assert_close(x, expected, 0)


@each_slot(ops.Norm)
@pytest.mark.parametrize("shape", [(ROWS, WIDTH), (ROWS, 2, WIDTH)])
def test_norm(slot, shape):
    x, out = normal(*shape) + 1, unwritten(*shape)
    for params in NORMS:
        slot(x, params, out)
        assert_close(out, normalized(x, params))


@pytest.mark.parametrize("index", ops.Norm.active_implementation_indices("cpu"))
def test_norm_of_a_broadcast_row(index):
    x, out = np.broadcast_to(normal(WIDTH), (ROWS, WIDTH)), unwritten(ROWS, WIDTH)
    ops.norm(x, NORMS[0], out, implementation_index=index)
    assert_close(out, normalized(x, NORMS[0]))


@each_slot(ops.AddNorm)
def test_add_norm(slot):
    delta, residual, out = normal(ROWS, WIDTH), normal(ROWS, WIDTH, seed=1), unwritten(ROWS, WIDTH)
    for params in NORMS:
        total = residual + delta
        slot(delta, params, residual, out)
        assert_close(residual, total, 0)
        assert_close(out, normalized(total, params))


@each_slot(ops.RopeAngles)
def test_rope_angles(slot):
    positions, frequencies = i32([0, 7, 5000]), f32(1e4 ** -(np.arange(5) / 5))
    out = unwritten(3, 10)
    slot(positions, frequencies, 1.5, out)
    angles = np.outer(f32(positions), frequencies).astype(np.float64)
    assert_close(out, 1.5 * np.hstack([np.cos(angles), np.sin(angles)]))


@each_slot(ops.Rope)
def test_rope(slot):
    angles, x = normal(ROWS, 10), normal(ROWS, 2, 16)
    expected = rotated(x, angles)
    slot(angles, x)
    assert_close(x, expected)


@each_slot(ops.SelectRows)
def test_select_rows(slot):
    x, rows, out = normal(ROWS, WIDTH), i32([2, 0, 2, 1]), unwritten(4, WIDTH)
    slot(x, rows, out)
    assert_close(out, x[rows], 0)


@each_slot(ops.AveragePool)
def test_average_pool(slot):
    x, out = normal(5 * 7, WIDTH), unwritten(2 * 3, WIDTH)
    slot(x, 7, 2, out)
    squares = x.reshape(5, 7, WIDTH)[:4, :6].reshape(2, 2, 3, 2, WIDTH)
    assert_close(out, squares.mean((1, 3)).reshape(6, WIDTH))


@each_slot(ops.CutPatches)
def test_cut_patches(slot):
    rgba = np.random.default_rng(0).integers(0, 256, (7, 10, 4), np.uint8)
    scales, offsets, out = normal(3) / 100, normal(3, seed=1), unwritten(2 * 3, 3 * 9)
    slot(rgba.view(np.int32)[..., 0], 3, scales, offsets, out)
    squares = (rgba[:6, :9, :3] * scales + offsets).reshape(2, 3, 3, 3, 3)
    assert_close(out, squares.transpose(0, 2, 4, 1, 3).reshape(out.shape))
