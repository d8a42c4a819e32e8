"""Runs a test on each slot of an operator, with NumPy's arrays on every device."""

import dataclasses
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
import pytest

from tests.support.paths import BUILD

if not any(BUILD.glob("python/lockstep/ops/_native*.so")):
    pytest.skip("this build has no lockstep.ops", allow_module_level=True)
ops: Any = importlib.import_module("lockstep.ops")
Array = npt.NDArray[Any]


@dataclasses.dataclass(frozen=True)
class Slot:
    operator: Any
    device: str
    index: int

    def __call__(self, *arguments: object) -> None:
        """Calls the operator. For a GPU the arrays among `arguments` are copied there and back."""
        copies: list[tuple[Array, Any]] = []

        def placed(value: Any) -> Any:
            if dataclasses.is_dataclass(value):
                struct: Any = type(value)
                return struct(*map(placed, vars(value).values()))
            if not isinstance(value, np.ndarray) or self.device == "cpu":
                return value
            copies.append((value, ops.Tensor(np.ascontiguousarray(value)).copy_to(self.device)))
            return copies[-1][1]

        self.operator.call(*map(placed, arguments), implementation_index=self.index)
        for array, copy in copies:
            array[...] = np.from_dlpack(copy.copy_to("cpu"))

    def helper(self, operator: Any) -> "Slot":
        """Another operator on the same device, which makes or reads a layout for this one."""
        if not operator.active_implementation_indices(self.device):
            pytest.skip(f"this build leaves {operator.__name__} out")
        return Slot(operator, self.device, ops.TUNED_SLOT)

    def packed(self, weights: Array, dtype: str) -> Any:
        """`weights` is f32, and is cut short to a narrower float."""
        if dtype == "bf16":
            matrix = ops.Tensor((weights.view(np.uint32) >> 16).astype(np.uint16), "bf16")
        else:
            matrix = ops.Tensor(weights.astype(np.float16 if dtype == "f16" else np.float32))
        return ops.packed(matrix.copy_to(self.device), dtype)

    def zeros(self, geometry: Any) -> Any:
        kind = {"f32": np.float32, "f16": np.float16, "int8": np.int8}[geometry.dtype]
        return ops.Tensor(np.zeros(geometry.shape, kind)).copy_to(self.device)


def each_slot(operator: Any) -> Callable[..., Any]:
    """Gives a test the argument `slot`, once for each that the build has."""
    slots = [
        Slot(operator, device, index)
        for device in ("cpu", "cuda")
        for index in operator.active_implementation_indices(device)
    ]
    return pytest.mark.parametrize("slot", slots, ids=[f"{s.device}{s.index}" for s in slots])


def normal(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def unwritten(*shape: int) -> Array:
    return np.full(shape, np.nan, np.float32)


def i32(values: npt.ArrayLike) -> Array:
    return np.array(values, np.int32)


def f32(values: npt.ArrayLike) -> Array:
    return np.array(values, np.float32)


def assert_close(actual: Array, expected: npt.ArrayLike, tolerance: float = 1e-5) -> None:
    np.testing.assert_allclose(actual, np.asarray(expected), tolerance, tolerance, equal_nan=False)
