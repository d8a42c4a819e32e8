"""What the generated operators are built on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from lockstep.ops import _native

if TYPE_CHECKING:
    from lockstep.ops._operators import DType


class TensorLike(Protocol):
    """Anything that DLPack can share, such as NumPy's and PyTorch's tensors."""

    # Libraries differ in its keywords.
    @property
    def __dlpack__(self) -> Callable[..., Any]: ...

    def __dlpack_device__(self) -> tuple[Any, int]: ...


class Geometry(NamedTuple):
    """The tensor that a layout needs: `Tensor.empty(*geometry)` makes one."""

    dtype: "DType"
    shape: tuple[int, ...]
    device: str


class Operator:
    """Each operator has a subclass, whose `call` is the operator's function."""

    call: ClassVar[Callable[..., None]]

    @classmethod
    def _bound(cls) -> _native.BoundOperator:
        bound: _native.BoundOperator = getattr(_native, cls.__name__)
        return bound

    @classmethod
    def active_implementation_indices(cls, device: str) -> list[int]:
        """The slots that this build has for "cpu" or "cuda", whether or not a GPU is there."""
        return cls._bound().slots(device)

    @classmethod
    def clear_cache(cls) -> None:
        """Makes each thread drop its cached instances at its next call."""
        cls._bound().clear_cache()


def expect(value: object, struct: type, name: str) -> None:
    if not isinstance(value, struct):
        raise TypeError(f"`{name}` must be a {struct.__name__}, not {type(value).__name__}")
