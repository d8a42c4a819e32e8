"""The narrow formats of weights and of the KV cache, and the flags that ask for each."""

from collections.abc import Sequence

from tests.support.checkpoints import FAMILY_NAMES

FORMATS = {
    "int8": ("--quantize", "int8"),
    "int4": ("--quantize", "int4"),
    "int8_cache": ("--kv-cache-dtype", "int8"),
}


def each_family_in_each_format(sizes: Sequence[int]) -> list[tuple[str, str, int]]:
    """With a tensor-parallel size. They take turns, so each family and each format meets all."""
    return [
        (family, format_name, sizes[(row + column) % len(sizes)])
        for row, family in enumerate(FAMILY_NAMES)
        for column, format_name in enumerate(FORMATS)
    ]
