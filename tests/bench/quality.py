"""What each weight format costs in quality, on a real model, beside llama.cpp's formats.

Every row is compared with one reference: the bf16 weights in f32 arithmetic, as llama.cpp
computes it. Lockstep's own f32 row checks that reference.
"""

import argparse
import hashlib
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open
from tokenizers import Tokenizer

from tests.bench import llama_cpp_logits
from tests.bench.divergence import Floats, kl_divergence
from tests.bench.llama_cpp import LlamaCpp
from tests.bench.markdown import print_table, verdict
from tests.bench.measurements import CACHE, BenchError, run, say
from tests.support.paths import TEST_TOOLS
from tests.support.text_models import DEFAULT_MODEL

# Files of llama.cpp's pinned release: prose, everyday phrases, C++, Python and shell.
TEXT_FILES = [
    "CONTRIBUTING.md",
    "SECURITY.md",
    "docs/multi-gpu.md",
    "docs/speculative.md",
    "tools/cvector-generator/completions.txt",
    "src/llama-kv-cache.cpp",
    "conversion/base.py",
    "ci/run.sh",
]
TEXT_TOKENS = 512
# Neighbouring positions are alike, so the standard error is of the means of runs of this many.
RUN_TOKENS = 64
ROWS_AT_ONCE = 8  # Their logits stay in the processor's cache.


@dataclass(frozen=True)
class Format:
    title: str
    flags: tuple[str, ...] = ()
    rival: str | None = None  # The format of llama.cpp that it has to match.


OUR_FORMATS = {
    "f32": Format("bf16, in f32 arithmetic", ("--kv_cache_dtype=f32",)),
    "bf16": Format("bf16"),
    "kv8": Format("bf16, int8 KV cache", ("--kv_cache_dtype=int8",)),
    "int8": Format("int8", ("--quantize=int8",), "Q8_0"),
    "int4": Format("int4", ("--quantize=int4",), "Q4_0"),
}
# A type and flags of llama-quantize. Without --pure it keeps the output head wider.
THEIR_FORMATS = [("BF16",), ("Q8_0",), ("Q4_0",), ("Q4_0", "--pure")]


@dataclass(frozen=True)
class Quality:
    bits: float  # For each weight, with the scales and norms.
    divergence: float
    standard_error: float
    agreement: float  # The share of positions with the reference's likeliest token.

    def matches(self, rival: "Quality") -> bool:
        """Bits count as printed, since ours include a few kB of tables that are no weights."""
        no_wider = round(self.bits, 2) <= round(rival.bits, 2)
        return self.divergence <= rival.divergence and no_wider

    def cells(self) -> list[str]:
        divergence = f"{self.divergence:.3g} ± {self.standard_error:.2g}"
        return [f"{self.bits:.2f}", divergence, f"{self.agreement:.1%}"]


class Comparison:
    """The texts and the reference. What llama.cpp gives is kept in the cache."""

    def __init__(self, cache: Path, threads: int) -> None:
        self._threads = threads
        self._peer = LlamaCpp(cache, threads)
        version = self._peer.install()
        try:
            self._model = Path(
                snapshot_download(DEFAULT_MODEL, allow_patterns=["*.json", "*.safetensors"])
            )
        except OSError as error:
            raise BenchError(f"{DEFAULT_MODEL} cannot be had: {error}") from error
        with safe_open(self._model / "model.safetensors", "numpy") as tensors:
            names = tensors.keys()
            self._weights = sum(math.prod(tensors.get_slice(name).get_shape()) for name in names)

        tokenizer = Tokenizer.from_file(str(self._model / "tokenizer.json"))
        self._texts = [_passage(tokenizer, self._peer.source / name) for name in TEXT_FILES]
        identity = repr((version, self._model.name, self._texts)).encode()
        self._folder = cache / f"quality-{hashlib.sha256(identity).hexdigest()[:12]}"
        self._f32_gguf = self._folder / "f32.gguf"
        reference = self._folder / "reference.npy"
        if not reference.exists():
            self._write_reference(reference)
        self._reference: Floats = np.load(reference, mmap_mode="r")

    def ours(self, form: Format) -> Quality:
        tool = [str(TEST_TOOLS / "all_logits"), f"--model={self._model}"]
        command = [*tool, f"--threads={self._threads}", *form.flags]
        with tempfile.TemporaryFile("w+") as ids, tempfile.TemporaryFile("w+") as log:
            ids.writelines(" ".join(map(str, text)) + "\n" for text in self._texts)
            ids.seek(0)
            with subprocess.Popen(
                command, stdin=ids, stdout=subprocess.PIPE, stderr=log, pipesize=1 << 20
            ) as process:
                output = process.stdout
                assert output is not None

                def logits() -> Iterator[Floats]:
                    for reference in self._reference:
                        data = np.frombuffer(output.read(reference.nbytes), np.float32)
                        yield data.reshape(reference.shape)

                try:
                    return self._compare(int(output.readline()), logits())
                except ValueError as error:  # The output was cut short.
                    log.seek(0)
                    raise BenchError(f"{' '.join(command)} failed:\n{log.read()}") from error

    def theirs(self, kind: str, *flags: str) -> Quality:
        result = self._folder / f"{kind}{''.join(flags)}.json"
        if not result.exists():
            with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                file = Path(scratch) / "model.gguf"
                quantize = self._peer.program("llama-quantize")
                run(quantize, *flags, self._f32_gguf, file, kind, self._threads)
                size = llama_cpp_logits.weight_bytes(self._peer.source, file)
                quality = self._compare(size, self._their_logits(file, f32=False))
            result.write_text(json.dumps(asdict(quality)))
        return Quality(**json.loads(result.read_text()))

    def _their_logits(self, file: Path, *, f32: bool) -> Iterator[Floats]:
        libraries = self._peer.program("llama-quantize").parent
        return llama_cpp_logits.all_logits(
            self._peer.source, libraries, file, self._texts, self._threads, f32=f32
        )

    def _write_reference(self, file: Path) -> None:
        say(f"computing the reference of {DEFAULT_MODEL}")
        self._folder.mkdir(parents=True, exist_ok=True)
        llama_cpp_logits.write_f32_gguf(self._peer.source, self._model, self._f32_gguf)
        with file.with_suffix(".part").open("wb") as part:
            np.save(part, np.stack(list(self._their_logits(self._f32_gguf, f32=True))))
        file.with_suffix(".part").rename(file)

    def _compare(self, weight_bytes: int, logits: Iterable[Floats]) -> Quality:
        divergences, agreements = [], []
        for reference, other in zip(self._reference, logits, strict=True):
            for row in range(0, TEXT_TOKENS, ROWS_AT_ONCE):
                expected, got = reference[row : row + ROWS_AT_ONCE], other[row : row + ROWS_AT_ONCE]
                divergences.append(kl_divergence(expected, got))
                agreements.append(expected.argmax(axis=1) == got.argmax(axis=1))
        runs = np.reshape(divergences, (-1, RUN_TOKENS)).mean(axis=1, dtype=np.float64)
        return Quality(
            8 * weight_bytes / self._weights,
            float(runs.mean()),
            float(runs.std(ddof=1) / math.sqrt(len(runs))),
            float(np.mean(agreements)),
        )


def _passage(tokenizer: Tokenizer, file: Path) -> list[int]:
    """From a line a quarter into the file, past any heading or imports."""
    lines = file.read_text(encoding="utf-8").splitlines(keepends=True)
    ids: list[int] = tokenizer.encode("".join(lines[len(lines) // 4 :])[:10_000]).ids
    if len(ids) < TEXT_TOKENS:
        raise BenchError(f"{file} has fewer than {TEXT_TOKENS} tokens")
    return ids[:TEXT_TOKENS]


def measure_quality(cache: Path, threads: int, formats: Iterable[str] = OUR_FORMATS) -> None:
    comparison = Comparison(cache, threads)
    theirs = {" ".join(words): comparison.theirs(*words) for words in THEIR_FORMATS}
    rows = []
    for form in (OUR_FORMATS[key] for key in formats):
        say(f"quality of Lockstep, {form.title}")
        ours, target = comparison.ours(form), ""
        if form.rival:
            target = f"{form.rival}: {verdict(ours.matches(theirs[form.rival]))}"
        rows.append([f"Lockstep, {form.title}", *ours.cells(), target])
    rows += [[f"llama.cpp, {name}", *quality.cells(), ""] for name, quality in theirs.items()]
    positions = len(TEXT_FILES) * TEXT_TOKENS
    print(
        f"{DEFAULT_MODEL}, at {positions:,} positions of prose and code, against its\n"
        "bf16 weights in f32 arithmetic. The divergence is the mean in nats, with its standard\n"
        "error. The target is no more divergence, and no more bits, than llama.cpp's format.\n"
    )
    print_table(["Weights", "Bits a weight", "KL divergence", "Same top token", "Target"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--formats", nargs="*", choices=OUR_FORMATS, default=OUR_FORMATS)
    arguments = parser.parse_args()
    try:
        measure_quality(CACHE, arguments.threads, arguments.formats)
    except BenchError as error:
        raise SystemExit(str(error)) from error


if __name__ == "__main__":
    main()
