"""Textbook formulas that several operators' tests share."""

from typing import Any

import numpy as np

from tests.ops.python.slots import Array


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x.astype(np.float64))))


def softmax(x: Array) -> Array:
    weights: Array = np.exp(x - x.max(-1, keepdims=True), dtype=np.float64)
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def normalized(x: Array, params: Any) -> Array:
    x = x.astype(np.float64)
    if params.kind == "layer":
        x = x - x.mean(-1, keepdims=True)
    result: Array = x / np.sqrt((x**2).mean(-1, keepdims=True) + params.epsilon) * params.weight
    return result if params.bias is None else result + params.bias


def rotated(x: Array, angles: Array) -> Array:
    """`x` is [tokens, heads, head_dim], and a row of `angles` has cosines and then sines."""
    cos, sin = np.split(angles[:, None], 2, -1)
    first, second, rest = np.split(x, [cos.shape[-1], 2 * cos.shape[-1]], -1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin, rest], -1)
