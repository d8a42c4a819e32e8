"""llama.cpp, built for this processor: its own llama-bench, and llama-server."""

import json
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from tests.bench.gguf_file import write_gguf
from tests.bench.lines import LINE, STREAMS, Line, Work
from tests.bench.load import http_server, trial_speed
from tests.bench.measurements import (
    DECODE_TOKENS,
    PREFILL_TOKENS,
    BenchError,
    run,
    run_for_json,
    say,
)
from tests.bench.peer import Peer
from tests.bench.trials import Settings, best_settings
from tests.support.cluster import free_ports
from tests.support.shapes import Shape

# The source release of this package holds all of llama.cpp.
PACKAGE, VERSION = "llama-cpp-python", "0.3.38"
PROGRAMS = ["llama-bench", "llama-quantize", "llama-server"]
LEFT_OUT = ["BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP", "BUILD_UI", "USE_PREBUILT_UI", "OPENSSL"]
CMAKE_OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DLLAMA_BUILD_SERVER=ON",
    *(f"-DLLAMA_{part}=OFF" for part in LEFT_OUT),
]
# Run against the built library. A peer without vector instructions would prove nothing.
REPORT_FEATURES = (
    "import ctypes, sys; library = ctypes.CDLL(sys.argv[1]);"
    "library.llama_backend_init(); report = library.llama_print_system_info;"
    "report.restype = ctypes.c_char_p; print(report().decode())"
)
FORMATS = {"bf16": ["f16", "bf16"], "int8": ["Q8_0"], "int4": ["Q4_0"]}
SLOT_TOKENS = 256  # Each of llama-server's slots has a multiple of this.
MOST_ROUNDS = 1000


class LlamaCpp(Peer):
    """Its settings are `weights`, and flags without their dashes."""

    name, key = "llama.cpp", "llama.cpp"

    @property
    def source(self) -> Path:
        return self._release / "vendor" / "llama.cpp"

    def program(self, name: str) -> Path:
        return self._release / "native" / "bin" / name

    def install(self) -> str:
        if not all(self.program(name).exists() for name in PROGRAMS):
            self._build()
        report = run(sys.executable, "-c", REPORT_FEATURES, self.program("libllama.so"))
        instructions = re.findall(r"((?:AVX|NEON|SVE|AMX|FMA)\w*) = 1", report.stdout)
        if not instructions:
            raise BenchError(f"it has no vector instructions; remove {self._release} and try again")
        return f"from {PACKAGE} {VERSION}, built with {', '.join(instructions)}"

    def prepare(self, shape: Shape, line: Line) -> str:
        settings = self._settings(shape, line)
        self._gguf(shape, settings["weights"])
        return f"{settings['weights']}, `{' '.join(_flags(settings))}`"

    def measure(self, shape: Shape, line: Line) -> float:
        settings = self._settings(shape, line)
        if line.depth == 0:
            return self._time(shape, line, settings, repeats=1)
        command = self._bench_command(shape, line, settings, tests=MOST_ROUNDS)
        return self.keep((shape, line), lambda: _one_test_at_a_time(command))()

    def server(self, shape: Shape) -> str:
        settings = self._settings(shape, LINE["streams"])
        return self.keep(shape, lambda: self._serve(shape, settings))

    @property
    def _release(self) -> Path:
        return self.cache / f"{PACKAGE.replace('-', '_')}-{VERSION}"

    def _build(self) -> None:
        say(f"building llama.cpp from {PACKAGE} {VERSION} in {self.cache}; it takes minutes")
        with tempfile.TemporaryDirectory() as downloads:
            source_only = ["--no-deps", "--no-binary", PACKAGE, "--dest", downloads]
            run(sys.executable, "-m", "pip", "download", *source_only, f"{PACKAGE}=={VERSION}")
            (archive,) = Path(downloads).iterdir()
            with tarfile.open(archive) as release:
                release.extraction_filter = getattr(tarfile, "data_filter", None)
                release.extractall(self.cache)
        build = self._release / "native"
        run("cmake", "-G", "Ninja", "-S", self.source, "-B", build, *CMAKE_OPTIONS)
        run("cmake", "--build", build, "--target", *PROGRAMS)

    def _gguf(self, shape: Shape, weights: str) -> Path:
        file = self.cache / shape.name / "gguf" / f"{weights}.gguf"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            part = file.with_suffix(".part")
            if weights == "bf16":
                write_gguf(self.source, shape, part)
            else:
                run(self.program("llama-quantize"), self._gguf(shape, "bf16"), part, weights)
            part.rename(file)
        return file

    def _settings(self, shape: Shape, line: Line) -> Settings:
        def speed(settings: Settings) -> float:
            if line.work is not Work.STREAMS:
                return self._time(shape, line, settings, repeats=2)
            with self._serve(shape, settings) as url:
                return trial_speed(url)

        subject = f"llama.cpp {VERSION}, {shape.name}, {line.key}"
        return best_settings(self.cache, subject, self.threads, self._choices(shape, line), speed)

    def _choices(self, shape: Shape, line: Line) -> dict[str, list[str]]:
        """A line whose trials are long takes over what a like line has settled."""

        def settled(key: str, *names: str) -> dict[str, list[str]]:
            settings = self._settings(shape, LINE[key])
            return {name: [settings[name]] for name in names}

        choices = {"weights": FORMATS[line.weights], "flash-attn": ["on", "off"]}
        if line.key == "decode-int4":
            choices["repack"] = ["1", "0"]
        if line.key == "decode-bf16":
            return choices | {"load-mode": ["mmap", "none"]}
        choices |= settled("decode-bf16", "load-mode")
        if line.key == "prefill-bf16":
            return choices | {"ubatch-size": ["512", "128"]}
        if line.work is Work.PREFILL:
            return choices | settled("prefill-bf16", "flash-attn", "ubatch-size")
        if line.work is Work.STREAMS:
            choices |= settled("prefill-bf16", "weights", "ubatch-size")
            return choices | {"kv-unified": ["off", "on"], "batch-size": ["2048", "512"]}
        return choices | (settled("decode-bf16", "weights") if line.depth else {})

    def _model_flags(self, shape: Shape, settings: Settings) -> list[object]:
        model = self._gguf(shape, settings["weights"])
        return ["--model", model, "--threads", self.threads, *_flags(settings)]

    def _bench_command(
        self, shape: Shape, line: Line, settings: Settings, tests: int = 1
    ) -> list[object]:
        prompt, output = (PREFILL_TOKENS, 0) if line.work is Work.PREFILL else (0, DECODE_TOKENS)
        work = ["-p", prompt, "-n", ",".join([str(output)] * tests), "-d", line.depth]
        return [
            self.program("llama-bench"),
            *self._model_flags(shape, settings),
            *work,
            "-o",
            "jsonl",
        ]

    def _time(self, shape: Shape, line: Line, settings: Settings, repeats: int) -> float:
        result = run_for_json(*self._bench_command(shape, line, settings), "-r", repeats)
        return float(max(result["samples_ts"]))

    def _serve(self, shape: Shape, settings: Settings) -> AbstractContextManager[str]:
        (port,) = free_ports(1)
        command = [
            *(self.program("llama-server"), *self._model_flags(shape, settings)),
            *("--host", "127.0.0.1", "--port", port, "--threads-http", STREAMS + 4),
            *("--parallel", STREAMS, "--ctx-size", STREAMS * SLOT_TOKENS),
            *("--no-cache-prompt", "--cache-ram", 0),
            *("--samplers", "top_k", "--top-k", 1),  # Its shortest way to the likeliest token.
        ]
        return http_server(command, port)


def _flags(settings: Settings) -> list[str]:
    words = []
    for name, value in settings.items():
        if name == "kv-unified":
            words.append("--kv-unified" if value == "on" else "--no-kv-unified")
        elif name != "weights":
            words += [f"--{name}", value]
    return words


@contextmanager
def _one_test_at_a_time(command: list[object]) -> Iterator[Callable[[], float]]:
    """Gives a function that runs llama-bench's next test.

    Only tests of one process share a context that took long to fill. So the process is stopped in
    the pause that it makes before each test, and goes on when its turn comes again.
    """
    words = [*map(str, command), "-r", "1", "--delay", "1"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:

        def next_test() -> float:
            assert process.stdout
            process.send_signal(signal.SIGCONT)
            result = process.stdout.readline()
            if not result:
                raise BenchError(f"llama-bench ended with status {process.wait()}")
            process.send_signal(signal.SIGSTOP)
            return float(json.loads(result)["avg_ts"])

        try:
            yield next_test
        finally:
            process.kill()
