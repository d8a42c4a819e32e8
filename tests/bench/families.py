"""Mixtures of experts, recurrent layers and the vision tower, measured on Lockstep alone."""

import json
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.limits import measure_limits
from tests.bench.lockstep import measure_engine
from tests.bench.markdown import cell, print_table
from tests.bench.measurements import Speed, say
from tests.support.cluster import worker_group
from tests.support.protos import worker_pb2
from tests.support.shapes import QWEN3_30B_A3B_CUT

SHALLOW, DEEP = 1_000, 10_000
# A step of these small models is short, so a steady figure takes many.
RECURRENT_DECODE_TOKENS = 256

# The MLP and the head are tiny, so that nearly all of a step is what is measured.
SMALL_DECODER = {
    "vocab_size": 256,
    "hidden_size": 1024,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 16,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "max_position_embeddings": 16384,
}
RECURRENT_CONFIGS: dict[str, dict[str, object]] = {
    "Gated DeltaNet": {
        "model_type": "qwen3_next",
        "layer_types": ["linear_attention"] * 2,
        "mlp_only_layers": [0, 1],
        "linear_num_key_heads": 8,
        "linear_num_value_heads": 16,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
    },
    "Lightning attention": {
        "model_type": "minicpm_sala",
        "mixer_types": ["lightning-attn"] * 2,
        "lightning_nh": 16,
        "lightning_nkv": 16,
        "lightning_head_dim": 128,
    },
}

# Gemma 3's tower, which all its sizes share, before a decoder that costs next to nothing.
TOWER = {
    "hidden_size": 1152,
    "intermediate_size": 4304,
    "num_hidden_layers": 27,
    "num_attention_heads": 16,
    "image_size": 896,
    "patch_size": 14,
}
IMAGE_TOKEN, IMAGE_TOKENS = 255, 256
VISION_CONFIG = {
    "model_type": "gemma3",
    "text_config": SMALL_DECODER,
    "vision_config": TOWER,
    "mm_tokens_per_image": IMAGE_TOKENS,
    "boi_token_index": 253,
    "eoi_token_index": 254,
    "image_token_index": IMAGE_TOKEN,
}


def measure_mixture(cache: Path, threads: int, round_count: int) -> None:
    shape = QWEN3_30B_A3B_CUT
    say(f"{shape.name}: {round_count} rounds")
    folder = shape.checkpoint(cache)
    rounds = [
        (measure_limits(threads), measure_engine(folder, threads)) for _ in range(round_count)
    ]
    print(
        f"A token reads {shape.multiplied_bytes / 1e9:.2f} GB",
        f"of the {shape.weight_bytes / 1e9:.1f} GB of weights.",
    )
    print(f"Read bandwidth {cell((at.bytes_per_second / 1e9 for at, _ in rounds), '.1f')} GB/s.")
    print(f"FMA peak {cell((at.flops / 1e9 for at, _ in rounds), '.0f')} GFLOP/s.\n")
    rows = []
    for work in ("prefill", "decode"):
        rates = [(getattr(own, work), getattr(at.speed(shape), work)) for at, own in rounds]
        shares = cell((own / limit for own, limit in rates), ".0%")
        rows.append([work.capitalize(), cell((own for own, _ in rates), ".1f"), shares])
    print_table(["Lockstep, engine", "Tokens a second", "Of the limit for active weights"], rows)


def measure_after(folder: Path, threads: int, prompt_tokens: int) -> Speed:
    return measure_engine(
        folder,
        threads,
        random_weights=True,
        one_request=True,
        prefill=prompt_tokens,
        decode=RECURRENT_DECODE_TOKENS,
    )


def compare_depths(threads: int, round_count: int) -> None:
    rows = []
    for name, config in RECURRENT_CONFIGS.items():
        say(f"{name}: {round_count} rounds")
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            (folder / "config.json").write_text(json.dumps(SMALL_DECODER | config))
            rounds = [
                [measure_after(folder, threads, tokens) for tokens in (SHALLOW, DEEP)]
                for _ in range(round_count)
            ]
        for work in ("prefill", "decode"):
            costs = [[1e6 / getattr(speed, work) for speed in pair] for pair in rounds]
            at_each_depth = [cell(column, ".0f") for column in zip(*costs, strict=True)]
            growth = cell((deep / shallow for shallow, deep in costs), ".2f")
            rows.append([f"{name}, {work}", *at_each_depth, growth])
    depths = [f"With a prompt of {tokens:,}" for tokens in (SHALLOW, DEEP)]
    print_table(["Microseconds a token", *depths, "Ratio"], rows)


def measure_tower(threads: int) -> None:
    """One image, since it takes a minute or so."""
    say("Vision tower: one image")
    side, width = TOWER["image_size"], TOWER["hidden_size"]
    request = worker_pb2.EngineRequest(
        prompt=[1, *[IMAGE_TOKEN] * IMAGE_TOKENS, 1],
        images=[{"position": 1, "pixels": os.urandom(3 * side * side)}],
        max_tokens=1,
    )
    limits = measure_limits(threads)
    with TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(VISION_CONFIG))
        with worker_group(
            folder, 1, "--random-weights", "--device=cpu", "--threads", threads
        ) as group:
            start = time.perf_counter()
            list(group.stub.Logits(worker_pb2.LogitsRequest(request=request)))
            seconds = time.perf_counter() - start
    # A patch meets four square projections, the MLP, and each patch's key and value.
    patches = (side // TOWER["patch_size"]) ** 2
    per_patch = 2 * width * (4 * width + 2 * TOWER["intermediate_size"] + 2 * patches)
    share = per_patch * patches * TOWER["num_hidden_layers"] / limits.flops / seconds
    print(f"An image takes {seconds:.0f} s, at {share:.0%} of the FMA peak.\n")
