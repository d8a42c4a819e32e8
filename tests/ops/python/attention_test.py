"""The operators on the KV cache, against NumPy. What one writes is read through another."""

from dataclasses import replace

import numpy as np
import pytest

from tests.ops.python.maths import normalized, rotated, softmax
from tests.ops.python.slots import assert_close, each_slot, i32, normal, ops, unwritten

KV_HEADS, HEAD_DIM, SCALE = 2, 40, 0.2
KV_HEAD_OF = i32([0, 0, 1])
TOLERANCES = {"f32": 1e-5, "f16": 3e-3, "int8": 3e-2}
# Two sequences, whose pages are out of order.
LENGTHS = [70, 9]
PAGES = i32([[3, 0, 2], [1, -1, -1]])
SLOTS = i32([PAGES[s, p // 32] * 32 + p % 32 for s, n in enumerate(LENGTHS) for p in range(n)])
KEYS, VALUES = normal(79, KV_HEADS, HEAD_DIM), normal(79, KV_HEADS, HEAD_DIM, seed=1)
BATCH = ops.PagedBatch(i32([0, 5, 6]), i32(LENGTHS), PAGES)
QUERIES = normal(6, 3, HEAD_DIM)


def new_cache(slot, dtype="f32", pages=4):
    return slot.zeros(ops.kv_cache_geometry(dtype, pages, KV_HEADS, HEAD_DIM, slot.device))


def expected_attention(keys, batch):
    rows = []
    for row, (start, position) in enumerate([*((0, p) for p in range(65, 70)), (70, 8)]):
        first = max(position - batch.window + 1, 0) if batch.window else 0
        end = position + 1 if batch.visible_ends is None else batch.visible_ends[row]
        seen = slice(start + first, start + end)
        scores = np.einsum("hd,thd->ht", QUERIES[row], keys[seen, KV_HEAD_OF]) * SCALE
        rows.append(np.einsum("ht,thd->hd", softmax(scores), VALUES[seen, KV_HEAD_OF]))
    return np.stack(rows)


def assert_holds(attention, cache, keys=KEYS, batch=BATCH):
    out = unwritten(*QUERIES.shape)
    attention(QUERIES, cache, batch, KV_HEAD_OF, SCALE, out)
    assert_close(out, expected_attention(keys, batch), TOLERANCES[cache.dtype])


@each_slot(ops.PagedAttention)
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_paged_attention(slot, dtype):
    cache = new_cache(slot, dtype)
    slot.helper(ops.WriteKv)(KEYS, VALUES, SLOTS, cache)
    if (slot.index, dtype) == (ops.ATEN_SLOT, "int8"):
        with pytest.raises(NotImplementedError, match="int8"):
            assert_holds(slot, cache)
        return
    assert_holds(slot, cache)
    assert_holds(slot, cache, batch=replace(BATCH, window=20))
    assert_holds(slot, cache, batch=replace(BATCH, visible_ends=i32([66, 69, 69, 69, 70, 9])))


@each_slot(ops.WriteKv)
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_write_kv(slot, dtype):
    cache = new_cache(slot, dtype)
    slot(KEYS, VALUES, SLOTS, cache)
    slot(KEYS[:1] + 9, VALUES[:1] + 9, i32([ops.WriteKv.NO_SLOT]), cache)
    assert_holds(slot.helper(ops.PagedAttention), cache)


@each_slot(ops.PrepareAttention)
def test_prepare_attention(slot):
    queries, cache = normal(79, 3, HEAD_DIM), new_cache(slot)
    heads = np.concatenate([queries, KEYS, VALUES], 1)
    steps = ops.HeadTransforms(
        query_norm=ops.NormParams("rms", 1e-2, normal(HEAD_DIM)),
        key_norm=ops.NormParams("rms", 1e-3, normal(HEAD_DIM, seed=1)),
        angles=normal(79, 20),
    )
    slot(heads, steps, SLOTS, cache)
    assert_close(heads[:, :3], rotated(normalized(queries, steps.query_norm), steps.angles))
    keys = rotated(normalized(KEYS, steps.key_norm), steps.angles)
    assert_holds(slot.helper(ops.PagedAttention), cache, keys)


LENGTH = 250
SPARSITY = ops.BlockSparsity(
    kernel_size=16, kernel_stride=8, block_size=32, first_blocks=1, local_blocks=2, kept_blocks=5
)
LONG_KEYS = normal(LENGTH, KV_HEADS, HEAD_DIM)
LONG_PAGES = i32([[5, 2, 7, 0, 3, 6, 1, 4]])


def mean_keys(size, stride):
    return np.stack([LONG_KEYS[i : i + size].mean(0) for i in range(0, LENGTH - size + 1, stride)])


def pooled_keys(device):
    """A mean lies in the page of its last token, the four fine ones before the coarse one."""
    pooled = unwritten(*ops.pooled_keys_geometry(SPARSITY, 8, KV_HEADS, HEAD_DIM, device).shape)
    for size, stride, first in [(16, 8, 0), (64, 32, 4)]:
        for window, mean in enumerate(mean_keys(size, stride)):
            page, token = divmod(window * stride + size - 1, 32)
            pooled[LONG_PAGES[0, page], :, first + token // stride] = mean
    return pooled


@each_slot(ops.PoolKeys)
def test_pool_keys(slot):
    cache, positions = new_cache(slot, pages=8), np.arange(LENGTH)
    places = i32(LONG_PAGES[0, positions // 32] * 32 + positions % 32)
    slot.helper(ops.WriteKv)(LONG_KEYS, LONG_KEYS, places, cache)
    expected = pooled_keys(slot.device)
    out = unwritten(*expected.shape)
    slot(cache, ops.PagedBatch(i32([0, LENGTH]), i32([LENGTH]), LONG_PAGES), LENGTH, SPARSITY, out)
    np.testing.assert_allclose(out, expected, atol=1e-6)


@each_slot(ops.SelectBlocks)
def test_select_blocks(slot):
    queries = 5 * normal(1, 2 * KV_HEADS, HEAD_DIM)
    out = ops.SelectedPages(i32([-1] * KV_HEADS), i32(np.full((KV_HEADS, 5), -1)))
    batch = ops.PagedBatch(i32([0, 1]), i32([LENGTH]), LONG_PAGES)
    slot(queries, pooled_keys(slot.device), batch, SPARSITY, SCALE, out)

    for head, group in enumerate(queries[0].reshape(KV_HEADS, 2, HEAD_DIM)):
        fine = np.exp(SCALE * mean_keys(16, 8)[:, head] @ group.T)
        coarse = np.exp(SCALE * mean_keys(64, 32)[:, head] @ group.T)
        windows = (fine / coarse.sum(0)).sum(1)
        scores = np.array([windows[max(4 * b - 1, 0) : 4 * b + 4].max() for b in range(8)])
        scores[[0, 6, 7]] = np.inf
        blocks = np.sort(np.argsort(-scores, kind="stable")[:5])
        assert_close(out.page_table[head], LONG_PAGES[0, blocks], 0)
    assert_close(out.lengths, LENGTH - 3 * 32, 0)
