"""Lockstep's operators, on tensors that DLPack shares. Outputs are the caller's, and come last.

Each is a function, such as `gemm`, and a class, such as `Gemm`. `OPERATORS` lists the classes.
"""

try:
    from lockstep.ops._native import CpuStream as CpuStream
    from lockstep.ops._native import Tensor as Tensor
except ModuleNotFoundError:
    raise ImportError(
        "this lockstep has only the client; install it again without LOCKSTEP_CLIENT_ONLY, "
        "and with pip's --force-reinstall --no-cache-dir"
    ) from None

from lockstep.ops._operators import *  # noqa: F403
from lockstep.ops._packing import packed as packed
from lockstep.ops._types import Geometry as Geometry
from lockstep.ops._types import Operator as Operator
from lockstep.ops._types import TensorLike as TensorLike
