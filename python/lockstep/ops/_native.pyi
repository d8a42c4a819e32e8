"""The compiled module. It also has a BoundOperator for each operator, by its class's name."""

from collections.abc import Sequence
from typing import Any, final

from lockstep.ops._operators import DType
from lockstep.ops._types import TensorLike

@final
class Tensor:
    """A tensor on any device, which DLPack shares."""

    def __init__(self, array: TensorLike, dtype: DType | None = None) -> None:
        """Shares the memory of `array`. `dtype` reads its elements as another type of that size."""
    @staticmethod
    def empty(dtype: DType, shape: Sequence[int], device: str = "cpu") -> Tensor:
        """Uninitialized memory. A Geometry has these three arguments."""
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def device(self) -> str: ...
    def copy_to(self, device: str) -> Tensor:
        """A copy of a contiguous tensor. It waits for a GPU's default stream."""
    def wait(self) -> None:
        """Waits for the default stream of its GPU, if it is on one."""
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

def share(array: TensorLike, name: str) -> Tensor:
    """As Tensor(array), with `name` for it in errors."""

@final
class CpuStream:
    """Threads for calls on the CPU, the caller's included. Calls that share it take turns."""

    def __init__(self, threads: int) -> None: ...
    @property
    def threads(self) -> int: ...

@final
class BoundOperator:
    def __call__(
        self, values: tuple[object, ...], stream: CpuStream | int | None, index: int | None
    ) -> None: ...
    def slots(self, device: str) -> list[int]: ...
    def clear_cache(self) -> None: ...
