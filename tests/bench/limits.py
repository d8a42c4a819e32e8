"""What this machine could do at best."""

from dataclasses import dataclass

from tests.bench.lines import STREAM_OUTPUT_TOKENS, STREAM_PROMPT_TOKENS, Line, Work
from tests.bench.measurements import DECODE_TOKENS, PREFILL_TOKENS, Speed, run_for_json
from tests.support.paths import TEST_TOOLS
from tests.support.shapes import Shape


@dataclass(frozen=True)
class Limits:
    bytes_per_second: float
    flops: float

    def speed(self, shape: Shape) -> Speed:
        return Speed(
            self.flops / shape.prefill_operations(PREFILL_TOKENS),
            self.bytes_per_second / shape.decode_bytes(DECODE_TOKENS),
        )

    def tokens_per_second(self, shape: Shape, line: Line) -> float:
        match line.work:
            case Work.DECODE:
                step_bytes = shape.decode_bytes(DECODE_TOKENS, line.weights, line.depth)
                return self.bytes_per_second / step_bytes
            case Work.PREFILL:
                return self.speed(shape).prefill
            case Work.STREAMS:
                operations = shape.request_operations(STREAM_PROMPT_TOKENS, STREAM_OUTPUT_TOKENS)
                return STREAM_OUTPUT_TOKENS * self.flops / operations

    def or_better(self, other: "Limits") -> "Limits":
        return Limits(
            max(self.bytes_per_second, other.bytes_per_second), max(self.flops, other.flops)
        )


def measure_limits(threads: int) -> Limits:
    limits = run_for_json(TEST_TOOLS / "machine_limits", threads)
    return Limits(limits["bytes_per_second"], limits["flops"])
