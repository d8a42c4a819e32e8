"""What each kind of sampling costs a decode step, over Qwen3's 151,936 tokens.

Random weights give flat logits, which is the hard case: top-p keeps most of the vocabulary.
"""

from pathlib import Path

from tests.bench.lockstep import cpu_server, time_generate
from tests.bench.markdown import cell, print_table
from tests.bench.measurements import DECODE_TOKENS, say
from tests.support.cluster import Server
from tests.support.shapes import QWEN3_06B

GREEDY = "Greedy"
KINDS: dict[str, dict[str, float]] = {
    GREEDY: {"temperature": 0},
    "Temperature 1": {},
    "Top-k 50": {"top_k": 50},
    "Top-p 0.95": {"top_p": 0.95},
    "Min-p 0.05": {"min_p": 0.05},
    "Greedy, repeat penalty": {"temperature": 0, "repeat_penalty": 1.1},
    "Greedy, 20 logprobs": {"temperature": 0, "logprobs": 20},
}


def _tokens_per_second(server: Server, options: dict[str, float]) -> float:
    uncut = {"temperature": 1, "top_k": 0, "top_p": 1}
    return DECODE_TOKENS / time_generate(server, [1], DECODE_TOKENS, **uncut | options)


def measure_sampling(cache: Path, threads: int, rounds: int) -> None:
    """Prints the speed of one stream at int4, whose steps are the shortest."""
    say(f"{QWEN3_06B.name}: kinds of sampling, {rounds} rounds")
    with cpu_server(QWEN3_06B.checkpoint(cache), threads, "--quantize=int4") as server:
        _tokens_per_second(server, KINDS[GREEDY])
        speeds = [
            {kind: _tokens_per_second(server, options) for kind, options in KINDS.items()}
            for _ in range(rounds)
        ]
    print_table(
        [f"{QWEN3_06B.name}, int4", "Tokens a second", "Against greedy"],
        [
            [
                kind,
                cell((speed[kind] for speed in speeds), ".1f"),
                cell((speed[kind] / speed[GREEDY] for speed in speeds), ".2f"),
            ]
            for kind in KINDS
        ],
    )
