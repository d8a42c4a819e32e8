"""Times OpenVINO's LLMPipeline: FOLDER PROPERTIES, the second as JSON.

Each line of input gives the tokens of a fresh prompt, and how many to decode after the first. The
answer is tokens a second: of those, or of the prompt if there are none.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import openvino
import openvino_genai


def main() -> None:
    folder, properties = Path(sys.argv[1]), json.loads(sys.argv[2])
    if properties["ATTENTION_BACKEND"] == "PA":
        scheduler = openvino_genai.SchedulerConfig()
        scheduler.enable_prefix_caching = False
        scheduler.max_num_batched_tokens = 1 << 20  # Whole prompts, as by default.
        scheduler.num_kv_blocks = 128  # Of 32 tokens. Otherwise the cache grows while it is timed.
        properties["scheduler_config"] = scheduler
    pipeline = openvino_genai.LLMPipeline(folder, "CPU", **properties)
    vocabulary = json.loads((folder / "config.json").read_text())["vocab_size"]
    random = np.random.default_rng()

    for line in sys.stdin:
        prompt_tokens, decoded = map(int, line.split())
        prompt = openvino.Tensor(random.integers(vocabulary, size=(1, prompt_tokens)))
        config = openvino_genai.GenerationConfig(max_new_tokens=1 + decoded, ignore_eos=True)
        start = time.perf_counter()
        result = pipeline.generate(prompt, config)
        seconds = time.perf_counter() - start
        if len(result.tokens[0]) != 1 + decoded:
            raise SystemExit(f"asked for {1 + decoded} tokens and got {len(result.tokens[0])}")
        speed = 1000 / result.perf_metrics.get_tpot().mean if decoded else prompt_tokens / seconds
        print(speed, flush=True)


if __name__ == "__main__":
    main()
