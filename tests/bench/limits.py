"""What this machine could do at best."""

from dataclasses import dataclass

from tests.bench.measurements import DECODE_TOKENS, PREFILL_TOKENS, Speed, run_for_json
from tests.bench.shapes import Shape
from tests.support.paths import TEST_TOOLS


@dataclass(frozen=True)
class Limits:
    bytes_per_second: float
    flops: float

    def speed(self, shape: Shape) -> Speed:
        return Speed(
            self.flops / shape.prefill_operations(PREFILL_TOKENS),
            self.bytes_per_second / shape.decode_bytes(DECODE_TOKENS),
        )


def measure_limits(threads: int) -> Limits:
    limits = run_for_json(TEST_TOOLS / "machine_limits", threads)
    return Limits(limits["bytes_per_second"], limits["flops"])
