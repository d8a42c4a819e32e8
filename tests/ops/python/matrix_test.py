"""The operators on packed weights, and those of experts, against NumPy."""

import numpy as np
import pytest

from tests.ops.python.maths import softmax
from tests.ops.python.slots import assert_close, each_slot, f32, i32, normal, ops, unwritten

DTYPES = ["f32", "f16", "bf16", "int8", "int4"]
# Neither fills its last panel or group.
OUTPUTS, INPUTS = 45, 70


def integers(rows, peak):
    """Values that a format holds exactly, since each group of 32 reaches `peak`."""
    values = np.random.default_rng(rows).integers(1 - abs(peak), abs(peak), (rows, INPUTS))
    values[:, ::32] = peak
    return f32(values)


def exact_weights(dtype, outputs=OUTPUTS):
    return integers(outputs, -8 if dtype == "int4" else -128) / 64


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_product(slot, dtype, actual, expected):
    """The CPU rounds activations again for quantized weights, and rotates int8 weights first."""
    if slot.device == "cpu" and dtype.startswith("int"):
        assert relative_error(actual, expected) < 1e-2
    else:
        assert_close(actual, expected)


def takes(slot, dtype):
    if slot.index >= ops.FIRST_TILE_SLOT:
        return slot.index - ops.FIRST_TILE_SLOT < {"f32": 0, "int8": 4, "int4": 4}.get(dtype, 9)
    return slot.index not in (ops.VENDOR_SLOT, ops.ATEN_SLOT) or not dtype.startswith("int")


@each_slot(ops.Gemm)
@pytest.mark.parametrize("dtype", DTYPES)
def test_gemm(slot, dtype):
    a, weights, out = integers(5, 127) / 32, exact_weights(dtype), unwritten(5, OUTPUTS)
    packed = slot.packed(weights, dtype)
    if not takes(slot, dtype):
        with pytest.raises(NotImplementedError, match=dtype):
            slot(a, packed, out)
        return
    slot(a, packed, out)
    assert_product(slot, dtype, out, a.astype(np.float64) @ weights.T)

    # It may round these to the weights' precision.
    a = normal(5, INPUTS)
    slot(a, packed, out)
    assert relative_error(out, a @ weights.T) < {"f32": 1e-6, "f16": 1e-3}.get(dtype, 2e-2)


@each_slot(ops.Embedding)
@pytest.mark.parametrize("dtype", DTYPES)
def test_embedding(slot, dtype):
    weights, ids, out = exact_weights(dtype), i32([10, 54, 9, 27, 55, 43]), unwritten(6, INPUTS)
    arguments = (ids, slot.packed(weights, dtype), ops.HeldIds(ops.Range(10, 55)), out)
    if not takes(slot, dtype):
        with pytest.raises(NotImplementedError, match=dtype):
            slot(*arguments)
        return
    slot(*arguments)
    table = np.zeros((56, INPUTS))
    table[10:55] = weights
    assert_close(out, table[ids], 0.03 if (slot.device, dtype) == ("cpu", "int8") else 0)


@each_slot(ops.PackWeights)
def test_pack_weights(slot):
    weights = normal(OUTPUTS, INPUTS)
    out = unwritten(*ops.packed_geometry("f32", OUTPUTS, INPUTS, slot.device).shape)
    slot(weights, out)
    panels = np.pad(weights, ((0, 64 - OUTPUTS), (0, 0))).reshape(2, 32, INPUTS)
    on_gpu = np.pad(panels, ((0, 0), (0, 0), (0, 128 - INPUTS)))
    assert_close(out, panels.transpose(0, 2, 1) if slot.device == "cpu" else on_gpu, 0)


@each_slot(ops.PackWeights)
@pytest.mark.parametrize(("dtype", "bits"), [("int8", 8), ("int4", 4)])
def test_quantizing_is_no_worse_than_rounding_to_the_largest_magnitude(slot, dtype, bits):
    weights, out = normal(OUTPUTS, 64), unwritten(OUTPUTS, 64)
    packed = ops.Tensor.empty(*ops.packed_geometry(dtype, OUTPUTS, 64, slot.device))
    slot(weights, packed)
    held = ops.HeldIds(ops.Range(0, OUTPUTS))
    slot.helper(ops.Embedding)(i32(range(OUTPUTS)), packed, held, out)
    groups = weights.reshape(-1, 32)
    step = abs(groups).max(1, keepdims=True) / (2 ** (bits - 1) - 1)
    assert np.linalg.norm(out - weights) < np.linalg.norm((groups / step).round() * step - groups)


@each_slot(ops.RouteTokens)
@pytest.mark.parametrize("renormalize", [False, True])
def test_route_tokens(slot, renormalize):
    logits, chosen, weights = normal(4, 40), i32(np.full((4, 3), -1)), unwritten(4, 3)
    logits[1] = 2  # A tie.
    slot(logits, renormalize, chosen, weights)
    best = np.argsort(-logits, kind="stable")[:, :3]
    assert_close(chosen, best, 0)
    shares = np.take_along_axis(softmax(logits), best, 1)
    assert_close(weights, shares / shares.sum(1, keepdims=True) if renormalize else shares)


@each_slot(ops.GroupByExpert)
def test_group_by_expert(slot):
    chosen = i32([[3, 0], [0, 4], [4, 3], [0, 1]])
    offsets, tokens, places = i32([-1] * 6), i32([-1] * 8), np.full_like(chosen, -1)
    slot(chosen, offsets, tokens, places)
    order = np.argsort(chosen, axis=None, kind="stable")
    assert_close(offsets, np.searchsorted(chosen.ravel()[order], range(6)), 0)
    assert_close(tokens, order // 2, 0)
    assert_close(places.ravel(), np.argsort(order), 0)


@each_slot(ops.ExpertGemm)
@pytest.mark.parametrize("dtype", DTYPES)
def test_expert_gemm(slot, dtype):
    a, weights, out = integers(4, 127) / 32, exact_weights(dtype, 3 * 64), unwritten(5, OUTPUTS)
    rows = ops.ExpertRows(offsets=i32([0, 2, 2, 5]), tokens=i32([1, 3, 0, 1, 2]))
    slot(a, rows, slot.packed(weights, dtype), out)
    of_place = weights.reshape(3, 64, INPUTS)[[0, 0, 2, 2, 2], :OUTPUTS]
    assert_product(slot, dtype, out, np.einsum("pk,pok->po", a[rows.tokens], of_place))


@each_slot(ops.CombineExperts)
def test_combine_experts(slot):
    terms, places, weights = normal(6, 37), i32([[4, 0], [2, 5], [1, 3]]), normal(3, 2)
    shared, out = ops.SharedExpertTerm(normal(3, 37), normal(3, 1)), unwritten(3, 37)
    expected = np.einsum("tc,tcw->tw", weights, terms[places])
    slot(terms, places, weights, ops.SharedExpertTerm(), out)
    assert_close(out, expected)
    slot(terms, places, weights, shared, out)
    assert_close(out, expected + shared.values * shared.weights)
