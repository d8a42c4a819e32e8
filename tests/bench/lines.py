"""The kinds of work on which contenders are compared, and the target of each."""

import enum
from dataclasses import dataclass

from tests.bench.measurements import PREFILL_TOKENS

DEEP_CONTEXT = 2048
STREAMS, STREAM_PROMPT_TOKENS, STREAM_OUTPUT_TOKENS = 32, 128, 64


class Work(enum.Enum):
    DECODE = enum.auto()  # DECODE_TOKENS of one stream, after `depth` tokens that are not timed.
    PREFILL = enum.auto()  # One fresh prompt of PREFILL_TOKENS, up to its first token.
    STREAMS = enum.auto()  # STREAMS requests at once, through a server.


@dataclass(frozen=True)
class Line:
    key: str
    title: str
    work: Work
    weights: str  # bf16, int8 or int4. A peer takes its own format of that width.
    speedup: float  # The target against llama.cpp.
    share: float | None  # The target against the limit. None asks for the speed of our bf16.
    depth: int = 0


LINES = [
    Line("decode-bf16", "Decode, bf16", Work.DECODE, "bf16", 1.5, 0.85),
    Line("decode-int8", "Decode, int8", Work.DECODE, "int8", 1.5, 0.80),
    Line("decode-int4", "Decode, int4", Work.DECODE, "int4", 1.5, 0.65),
    Line(
        "decode-deep", f"Decode at {DEEP_CONTEXT:,}", Work.DECODE, "bf16", 1.5, 0.75, DEEP_CONTEXT
    ),
    Line("prefill-bf16", f"Prefill {PREFILL_TOKENS}, bf16", Work.PREFILL, "bf16", 1.8, 0.70),
    Line("prefill-int8", f"Prefill {PREFILL_TOKENS}, int8", Work.PREFILL, "int8", 1.8, None),
    Line("prefill-int4", f"Prefill {PREFILL_TOKENS}, int4", Work.PREFILL, "int4", 1.8, None),
    Line("streams", f"{STREAMS} streams, served", Work.STREAMS, "bf16", 3.0, 0.55),
]
LINE = {line.key: line for line in LINES}
STALL_TARGET = 5  # How many times shorter than llama.cpp's our longest stall is to be.
