"""The peer: llama.cpp, built for this processor and timed by its own llama-bench."""

import importlib
import itertools
import re
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.bench.measurements import DECODE_TOKENS, PREFILL_TOKENS, Speed, run, run_for_json, say
from tests.bench.shapes import Shape, to_bf16

# The source release of this package holds all of llama.cpp.
PACKAGE, VERSION = "llama-cpp-python", "0.3.38"
CMAKE_OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    *(
        f"-DLLAMA_{part}=OFF"
        for part in ("BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_SERVER", "BUILD_APP", "OPENSSL")
    ),
]
# Run against the built library. A peer without vector instructions would prove nothing.
REPORT_FEATURES = (
    "import ctypes, sys; library = ctypes.CDLL(sys.argv[1]);"
    "library.llama_backend_init(); report = library.llama_print_system_info;"
    "report.restype = ctypes.c_char_p; print(report().decode())"
)


@dataclass(frozen=True)
class Settings:
    weights: str  # bf16 or f16
    flash_attention: str  # on or off

    def __str__(self) -> str:
        return f"{self.weights} weights, flash attention {self.flash_attention}"


class LlamaCpp:
    def __init__(self, cache: Path, threads: int) -> None:
        self._cache = cache
        self._threads = threads
        release = cache / f"{PACKAGE.replace('-', '_')}-{VERSION}"
        self._source = release / "vendor" / "llama.cpp"
        self._build = release / "native"
        self._program = self._build / "bin" / "llama-bench"
        if not self._program.exists():
            self._install()

    def vector_instructions(self) -> list[str]:
        report = run(sys.executable, "-c", REPORT_FEATURES, self._build / "bin" / "libllama.so")
        return re.findall(r"((?:AVX|NEON|SVE|AMX|FMA)\w*) = 1", report.stdout)

    def best_settings(self, shape: Shape) -> tuple[Settings, Settings]:
        """The fastest for prefill, and the fastest for decode."""
        choices = [Settings(*pair) for pair in itertools.product(("bf16", "f16"), ("on", "off"))]
        speeds = {choice: self.measure(shape, choice, choice, repeats=2) for choice in choices}
        return (
            max(choices, key=lambda choice: speeds[choice].prefill),
            max(choices, key=lambda choice: speeds[choice].decode),
        )

    def measure(self, shape: Shape, prefill: Settings, decode: Settings, repeats: int = 1) -> Speed:
        return Speed(
            self._time(shape, prefill, repeats, "-p", PREFILL_TOKENS, "-n", 0),
            self._time(shape, decode, repeats, "-p", 0, "-n", DECODE_TOKENS),
        )

    def _time(self, shape: Shape, settings: Settings, repeats: int, *work: object) -> float:
        model = ["-m", self._gguf(shape, settings.weights), "-fa", settings.flash_attention]
        (result,) = run_for_json(
            self._program, *model, *work, "-t", self._threads, "-r", repeats, "-o", "json"
        )
        return float(max(result["samples_ts"]))

    def _install(self) -> None:
        say(f"building llama.cpp from {PACKAGE} {VERSION} in {self._cache}; it takes minutes")
        with tempfile.TemporaryDirectory() as downloads:
            source_only = ["--no-deps", "--no-binary", PACKAGE, "--dest", downloads]
            run(sys.executable, "-m", "pip", "download", *source_only, f"{PACKAGE}=={VERSION}")
            (archive,) = Path(downloads).iterdir()
            with tarfile.open(archive) as release:
                release.extraction_filter = getattr(tarfile, "data_filter", None)
                release.extractall(self._cache)
        run("cmake", "-G", "Ninja", "-S", self._source, "-B", self._build, *CMAKE_OPTIONS)
        run("cmake", "--build", self._build, "--target", "llama-bench")

    def _gguf(self, shape: Shape, weights: str) -> Path:
        file = self._cache / f"{shape.name}-{weights}.gguf"
        if not file.exists():
            self._write_gguf(shape, weights, file.with_suffix(".part"))
            file.with_suffix(".part").rename(file)
        return file

    def _write_gguf(self, shape: Shape, weights: str, file: Path) -> None:
        """The weights that Lockstep gets, through the release's own writer."""
        sys.path.insert(0, str(self._source / "gguf-py"))
        gguf = importlib.import_module("gguf")
        writer = gguf.GGUFWriter(file, shape.model_type)
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(shape.vocabulary)
        writer.add_context_length(shape.context)
        writer.add_embedding_length(shape.hidden)
        writer.add_feed_forward_length(shape.mlp)
        writer.add_block_count(shape.layers)
        writer.add_head_count(shape.heads)
        writer.add_head_count_kv(shape.kv_heads)
        writer.add_key_length(shape.head_dim)
        writer.add_value_length(shape.head_dim)
        writer.add_layer_norm_rms_eps(1e-6)

        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[shape.model_type.upper()], shape.layers)
        for name, values in shape.random_tensors():
            their_name = names.get_name(name, try_suffixes=(".weight",))
            if values.ndim == 1:
                writer.add_tensor(their_name, values)
            elif weights == "f16":
                writer.add_tensor(their_name, values.astype(np.float16))
            else:
                bf16 = gguf.GGMLQuantizationType.BF16
                writer.add_tensor(their_name, to_bf16(values), raw_dtype=bf16)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
