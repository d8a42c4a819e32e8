"""Times transformers as worker_bench times Lockstep, and prints the same lines.

It runs as most people run it: `generate` in bf16 with SDPA attention, not compiled. This file
travels alone, so it imports nothing of the project's.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
import transformers


def print_median(name: str, tokens: int, repeats: int, work: Callable[[], object]) -> None:
    """`work` must wait for the device. It runs once more, to warm up."""
    work()
    rates = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        rates.append(tokens / (time.perf_counter() - start))
    print(f"{name} {statistics.median(rates):.6g} ({min(rates):.6g} to {max(rates):.6g})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "device"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("prefill", "decode", "batch", "repeats"):
        parser.add_argument(f"--{name}", type=int, required=True)
    options = parser.parse_args()
    print(f"transformers {transformers.__version__}, torch {torch.__version__}")

    config = transformers.AutoConfig.from_pretrained(options.model, local_files_only=True)
    torch.set_default_dtype(torch.bfloat16)  # type: ignore[no-untyped-call, unused-ignore]
    with torch.device(options.device):
        model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")  # type: ignore[no-untyped-call, unused-ignore]
    model.eval()

    def generate(streams: int, prompt: int, answer: int) -> None:
        ids = torch.randint(config.vocab_size, (streams, prompt), device=options.device)
        out = model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=answer, do_sample=False
        ).cpu()
        if out.shape != (streams, prompt + answer):
            raise SystemExit(f"asked for {answer} tokens and got {out.shape[1] - prompt}")

    prefill, decode, batch = options.prefill, options.decode, options.batch
    print_median("prefill", prefill, options.repeats, lambda: generate(1, prefill, 1))
    print_median("decode", decode, options.repeats, lambda: generate(1, 1, decode))
    print_median("batch", batch * decode, options.repeats, lambda: generate(batch, 1, decode))


if __name__ == "__main__":
    main()
