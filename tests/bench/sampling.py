"""What each kind of sampling costs a decode step, over Qwen3's 151,936 tokens.

Random weights give flat logits, which is the hard case: top-p keeps most of the vocabulary.
"""

import io
import time
from contextlib import redirect_stdout
from pathlib import Path

from tests.bench.measurements import DECODE_TOKENS, BenchError, cell, print_table, say
from tests.bench.shapes import QWEN3_06B
from tests.support.cluster import Server, serve
from tests.support.protos import text_model_pb2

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
    request = text_model_pb2.GenerateRequest(
        prompt_ids=[1], options={"max_tokens": DECODE_TOKENS, "ignore_eos": True} | uncut | options
    )
    start = time.perf_counter()
    tokens = sum(len(message.tokens) for message in server.text_model.Generate(request))
    if tokens != DECODE_TOKENS:
        raise BenchError(f"asked for {DECODE_TOKENS} tokens and got {tokens}")
    return tokens / (time.perf_counter() - start)


def measure_sampling(cache: Path, threads: int, rounds: int) -> None:
    """Prints the speed of one stream at int4, whose steps are the shortest."""
    say(f"{QWEN3_06B.name}: kinds of sampling, {rounds} rounds")
    flags = ["--device=cpu", f"--threads={threads}", "--quantize=int4", "--speculate=off"]
    with redirect_stdout(io.StringIO()), serve(QWEN3_06B.checkpoint(cache), *flags) as server:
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
