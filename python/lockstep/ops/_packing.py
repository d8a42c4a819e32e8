"""Weights as the products read them."""

from lockstep.ops._native import Tensor, share
from lockstep.ops._operators import DType, pack_weights, packed_geometry
from lockstep.ops._types import TensorLike


def packed(weights: TensorLike, dtype: DType | None = None) -> Tensor:
    """A new tensor with `weights` of [outputs, inputs], as `gemm` and `embedding` take them.

    A `dtype` of "int8" or "int4" quantizes them. Otherwise they keep their own.
    """
    matrix = share(weights, "weights")
    if len(matrix.shape) != 2:
        raise ValueError(f"`weights` has the wrong shape: {matrix.shape} is not a matrix")
    if dtype not in (None, matrix.dtype, "int8", "int4"):
        raise ValueError(f"`dtype` is {dtype!r}, but must be int8, int4 or that of `weights`")
    outputs, inputs = matrix.shape
    out = Tensor.empty(*packed_geometry(dtype or matrix.dtype, outputs, inputs, matrix.device))
    pack_weights(matrix, out)
    out.wait()  # So that any stream may read it.
    return out
