"""Writes the folder that tests and times Lockstep on a host with a GPU and little else."""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tests.support.checkpoints import TINY_MODEL_NAMES
from tests.support.paths import LOCKSTEP, ROOT, SIMULATED, TEST_TOOLS, TINY_MODELS
from tests.support.shapes import QWEN3_06B, QWEN3_8B, Shape

MAX_BYTES = 50_000_000
SCRIPTS = ["check", "run", "transformers_bench.py"]
# Of each mode that `check` times.
WEIGHTS = {"exact": "bf16", "fast": "bf16", "int8": "int8", "int4": "int4"}
# `run` chooses between each of these groups and the host's. The bundle's glibc works with none of
# the host's parts, so it has also those that only NVIDIA's libraries ask for.
LIBSTDCXX = ["libstdc++.so.6", "libgcc_s.so.1"]
GLIBC = [
    *("ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libresolv.so.2"),
    *("libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"),
]


@dataclass(frozen=True)
class Form:
    """What a bundle runs, and at which sizes."""

    simulated: bool
    reference_models: list[str]
    longest_reference: int  # Longer prompts are left out.
    same_bits_models: list[str]  # The name of `wide` may be among them.
    wide: Shape
    prompt_lengths: list[int]
    long_prompt: int  # One more, for `wide`.
    max_tokens: int
    shapes: list[Shape]  # The largest is last.
    prefill: int
    decode: int
    batch: int
    repeats: int
    copy_bytes: int
    product_size: int


REAL = Form(
    simulated=False,
    reference_models=TINY_MODEL_NAMES,
    longest_reference=512,
    same_bits_models=["qwen3", "gpt2", "gemma3_text", "qwen3_next", "minicpm_sala", "wide"],
    # The kernels choose their tiles and splits as they do in the benchmark.
    wide=replace(QWEN3_8B, name="wide", vocabulary=8191, layers=2, context=2048),
    prompt_lengths=[1, 20, 31, 33, 64, 100, 150, 280],
    # Long enough for cuBLASLt to get pieces of it, if it gives the same bits.
    long_prompt=1100,
    max_tokens=40,
    shapes=[QWEN3_06B, QWEN3_8B],
    prefill=2048,
    decode=64,
    batch=32,
    repeats=3,
    copy_bytes=1 << 30,
    product_size=8192,
)
TINY = Shape("Tiny", "qwen3", 331, 32, 64, 1, 4, 2, 16, 128)
SIMULATED_FORM = replace(
    REAL,
    simulated=True,
    wide=replace(TINY, name="wide", hidden=96, tied=False),
    prompt_lengths=[1, 20, 50],
    long_prompt=70,
    max_tokens=4,
    shapes=[TINY, replace(TINY, name="Tiny-untied", tied=False)],
    prefill=16,
    decode=2,
    batch=3,
    repeats=1,
    copy_bytes=1 << 16,
    product_size=32,
)
FORMS = {"real": REAL, "simulated": SIMULATED_FORM}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def copy_programs(form: Form, folder: Path) -> None:
    """Fills bin/ and lib/."""
    suffix = "_simulated" if form.simulated else ""
    programs = {
        "lockstep": SIMULATED if form.simulated else LOCKSTEP,
        "ops_test": TEST_TOOLS / f"gpu_ops_test{suffix}",
        "gpu_limits": TEST_TOOLS / f"gpu_limits{suffix}",
        "models_test": TEST_TOOLS / "models_test",
        "worker_bench": TEST_TOOLS / "worker_bench",
    }
    for name in ("bin", "lib/glibc", "lib/libstdc++"):
        (folder / name).mkdir(parents=True)
    for name, program in programs.items():
        output_of("strip", "-o", folder / "bin" / name, program)

    listing = output_of("ldd", *programs.values())
    libraries = {name: Path(path) for name, path in re.findall(r"(\S+) => (.+) \(0x", listing)}
    libraries |= {name: libraries["libc.so.6"].with_name(name) for name in GLIBC}
    for name, library in libraries.items():
        group = "glibc" if name in GLIBC else "libstdc++" if name in LIBSTDCXX else ""
        # The distribution has stripped them.
        shutil.copy(library, folder / "lib" / group / name)


def write_models(form: Form, folder: Path) -> None:
    for name in {*form.reference_models, *form.same_bits_models} - {form.wide.name}:
        shutil.copytree(TINY_MODELS / name, folder / name, ignore=shutil.ignore_patterns("*.npz"))
    for name in form.reference_models:
        expected = np.load(TINY_MODELS / name / "expected.npz")
        with (folder / name / "expected.txt").open("w") as file:
            for length, logits in zip(expected["positions"] + 1, expected["logits"], strict=True):
                if length <= form.longest_reference:
                    print(length, *expected["tokens"][:length], *logits, file=file)
    for shape in [form.wide, *form.shapes]:
        (folder / shape.name).mkdir()
        (folder / shape.name / "config.json").write_text(json.dumps(shape.config()))


def shell_value(value: object) -> str:
    if isinstance(value, dict):
        return f"({' '.join(f'[{key}]={shell_value(item)}' for key, item in value.items())})"
    if isinstance(value, list):
        return f"({' '.join(map(shell_value, value))})"
    return shlex.quote(str(value))


def describe_build(form: Form) -> str:
    command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
    commit = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    return commit + (", on a simulated GPU: the speeds mean nothing" if form.simulated else "")


def step_bytes(form: Form, streams: int) -> dict[str, float]:
    """What a step reads for each of `streams`, which share the weights but not the cache."""
    return {
        f"{shape.name}-{mode}": shape.decode_bytes(form.decode * streams, weights) / streams
        for shape in form.shapes
        for mode, weights in WEIGHTS.items()
    }


def write_settings(form: Form, file: Path) -> None:
    """The variables that `check` reads."""
    patience = 10 if form.simulated else 1
    settings = {
        "BUILD": describe_build(form),
        "PATIENCE": patience,
        # Leaves time to kill the last step and print the table within 8 minutes.
        "TOTAL_SECONDS": 465 * patience,
        "MODEL_FLAGS": [
            f"--reference_models={','.join(form.reference_models)}",
            f"--same_bits_models={','.join(form.same_bits_models)}",
            f"--prompt_lengths={','.join(map(str, form.prompt_lengths))}",
            f"--long_prompt={form.long_prompt}",
            f"--max_tokens={form.max_tokens}",
        ],
        "COPY_BYTES": form.copy_bytes,
        "PRODUCT_SIZE": form.product_size,
        "PEER_DEVICE": "cpu" if form.simulated else "cuda",
        "BATCH": form.batch,
        "BENCH_FLAGS": [
            f"--{name}={getattr(form, name)}" for name in ("prefill", "decode", "batch", "repeats")
        ],
        "SHAPES": [shape.name for shape in form.shapes],
        # Each is for one token.
        "PREFILL_OPERATIONS": {s.name: s.prefill_operations(form.prefill) for s in form.shapes},
        "DECODE_BYTES": step_bytes(form, 1),
        "BATCH_BYTES": step_bytes(form, form.batch),
    }
    file.write_text("".join(f"{name}={shell_value(value)}\n" for name, value in settings.items()))


def write_bundle(form: Form, folder: Path) -> int:
    """Returns its size in bytes. `folder` must not exist."""
    folder.mkdir(parents=True)
    for name in SCRIPTS:
        shutil.copy(Path(__file__).with_name(name), folder)
    # With their libraries, they would not fit as they are.
    with tempfile.TemporaryDirectory() as programs:
        copy_programs(form, Path(programs))
        output_of("tar", "-czf", folder / "programs.tar.gz", "-C", programs, "bin", "lib")
    write_models(form, folder / "models")
    write_settings(form, folder / "settings")
    return sum(file.stat().st_size for file in folder.rglob("*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("form", choices=FORMS)
    parser.add_argument("folder", type=Path, help="it must not exist")
    options = parser.parse_args()
    form = FORMS[options.form]
    size = write_bundle(form, options.folder)
    print(f"{options.folder} holds {size / 1e6:.1f} MB. Run {options.folder / 'check'}.")
    if size >= MAX_BYTES and not form.simulated:
        raise SystemExit(f"the bundle must be under {MAX_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
