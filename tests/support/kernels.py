"""The CPU's `avx512bf16` kernels round activations to bf16, which some tests must allow for."""

import os
from pathlib import Path

from tests.support.cluster import WorkerGroup

# The largest difference in a tiny checkpoint's logit that the rounding causes, as on a GPU.
BF16_TOLERANCE = 0.1


def rounds_to_bf16(group: WorkerGroup) -> bool:
    return "cpu/avx512bf16" in group.ranks[0].log


def without_bf16_products() -> dict[str, str]:
    """An environment in which a worker chooses other kernels."""
    is_possible = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    if is_possible and os.environ.get("LOCKSTEP_CPU_ISA", "") in ("", "avx512bf16"):
        return os.environ | {"LOCKSTEP_CPU_ISA": "avx512"}
    return dict(os.environ)
