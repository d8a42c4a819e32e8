"""OpenVINO GenAI, in a Python environment of its own that runs openvino_programs/."""

import json
import math
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import psutil

from tests.bench.lines import LINE, STREAM_PROMPT_TOKENS, STREAMS, Line, Work
from tests.bench.load import http_server, trial_speed
from tests.bench.measurements import DECODE_TOKENS, PREFILL_TOKENS, BenchError, run, say
from tests.bench.peer import Peer
from tests.bench.trials import Settings, best_settings
from tests.support.cluster import free_ports
from tests.support.shapes import Shape

PROGRAMS = Path(__file__).parent / "openvino_programs"
REQUIREMENTS = PROGRAMS / "requirements.txt"
DEFAULT = "default"  # As a setting, leaves the property unset.
OFFLINE = ["env", "OPENVINO_TELEMETRY_OPTOUT=1", "HF_HUB_OFFLINE=1"]


class OpenVinoGenAi(Peer):
    """Its settings are properties, in capitals, and fields of its SchedulerConfig."""

    name, key = "OpenVINO GenAI", "openvino"

    def install(self) -> str:
        installed = self._environment / REQUIREMENTS.name
        if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
            say(f"installing {self.name} and PyTorch in {self._environment}; they take 6 GB")
            run(sys.executable, "-m", "venv", self._environment)
            run(*self._python, "-m", "pip", "install", "--no-compile", "-r", REQUIREMENTS)
            shutil.copy(REQUIREMENTS, installed)
        return _version()

    def prepare(self, shape: Shape, line: Line) -> str:
        self._model(shape, line.weights)
        settings = " ".join(f"{k}={v}" for k, v in self._settings(shape, line).items())
        weights = {
            "bf16": "bf16",
            "int8": "int8, one scale a row",
            "int4": f"int4 in groups of {_group(shape)}, int8 head",
        }[line.weights]
        if line.work is Work.STREAMS:
            return f"{weights}, `{settings}`; no real server, only a bare HTTP front without text"
        return f"{weights}, `{settings}`"

    def measure(self, shape: Shape, line: Line) -> float:
        settings = self._settings(shape, line)
        key = (shape, line.weights, *settings.items())
        return self.keep(key, lambda: self._engine(shape, line.weights, settings))(line)

    def server(self, shape: Shape) -> str:
        settings = self._settings(shape, LINE["streams"])
        return self.keep(shape, lambda: self._serve(shape, settings))

    @property
    def _environment(self) -> Path:
        return self.cache / "openvino"

    @property
    def _python(self) -> list[object]:
        return [*OFFLINE, self._environment / "bin" / "python"]

    def _model(self, shape: Shape, weights: str) -> Path:
        checkpoint = shape.checkpoint(self.cache)
        folder = checkpoint / "openvino" / weights
        if folder.exists():
            return folder
        say(f"converting {shape.name} to {weights} for {self.name}")
        part = folder.with_suffix(".part")
        shutil.rmtree(part, ignore_errors=True)
        if weights == "bf16":
            export = [*OFFLINE, self._environment / "bin" / "optimum-cli", "export", "openvino"]
            run(*export, "--model", checkpoint, "--task", "text-generation-with-past", part)
        else:
            source = self._model(shape, "bf16")
            group = _group(shape) if weights == "int4" else -1
            run(*self._python, PROGRAMS / "compress.py", source, part, weights, group)
        return part.rename(folder)

    def _settings(self, shape: Shape, line: Line) -> Settings:
        def speed(settings: Settings) -> float:
            if line.work is not Work.STREAMS:
                with self._engine(shape, line.weights, settings) as measure:
                    return max(measure(line) for _ in range(1 if line.depth else 2))
            with self._serve(shape, settings) as url:
                return trial_speed(url)

        subject = f"{self.name} {_version()}, {shape.name}, {line.key}"
        return best_settings(self.cache, subject, self.threads, self._choices(shape, line), speed)

    def _choices(self, shape: Shape, line: Line) -> dict[str, list[str]]:
        """A line takes over what a like line has settled. Its default KV cache has 8 bits."""
        cache_types = {"KV_CACHE_PRECISION": ["u8", "f16"]}
        if line.work is Work.STREAMS:
            whole_prompts = str(STREAMS * STREAM_PROMPT_TOKENS)
            return {"max_num_batched_tokens": ["256", whole_prompts]} | cache_types
        if line.work is Work.DECODE and line.weights == "bf16":
            return (cache_types if line.depth else {}) | {"ATTENTION_BACKEND": ["PA", "SDPA"]}
        backend = "PA"
        if line.work is Work.DECODE:
            backend = self._settings(shape, LINE["decode-bf16"])["ATTENTION_BACKEND"]
        choices = {"ATTENTION_BACKEND": [backend]}
        if line.weights != "bf16":
            choices["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = [str(_group(shape)), DEFAULT]
            choices["INFERENCE_PRECISION_HINT"] = [DEFAULT, "f32"]
        return choices

    def _properties(self, settings: Settings) -> str:
        properties = {k: v for k, v in settings.items() if k.isupper() and v != DEFAULT}
        # Without the second it takes no more threads than there are whole cores.
        shares_cores = self.threads > (psutil.cpu_count(logical=False) or 1)
        threads = {"INFERENCE_NUM_THREADS": self.threads, "ENABLE_HYPER_THREADING": shares_cores}
        return json.dumps(properties | threads)

    @contextmanager
    def _engine(
        self, shape: Shape, weights: str, settings: Settings
    ) -> Iterator[Callable[[Line], float]]:
        program = [*self._python, PROGRAMS / "time_engine.py"]
        command = [*program, self._model(shape, weights), self._properties(settings)]
        with subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:

            def speed(prompt_tokens: int, decoded: int) -> float:
                assert process.stdin and process.stdout
                print(prompt_tokens, decoded, file=process.stdin, flush=True)
                answer = process.stdout.readline()
                if not answer:
                    raise BenchError(f"time_engine.py ended with status {process.wait()}")
                return float(answer)

            # It repacks weights and compiles kernels on first use.
            speed(PREFILL_TOKENS, 4)
            speed(1, 4)
            yield lambda line: speed(*_work(line))

    def _serve(self, shape: Shape, settings: Settings) -> AbstractContextManager[str]:
        scheduling = {name: json.loads(value) for name, value in settings.items() if name.islower()}
        (port,) = free_ports(1)
        arguments = [self._model(shape, "bf16"), self._properties(settings), json.dumps(scheduling)]
        return http_server([*self._python, PROGRAMS / "serve.py", *arguments, port], port)


def _work(line: Line) -> tuple[int, int]:
    return (PREFILL_TOKENS, 0) if line.work is Work.PREFILL else (max(line.depth, 1), DECODE_TOKENS)


def _version() -> str:
    return REQUIREMENTS.read_text().split("openvino-genai==")[1].split()[0]


def _group(shape: Shape) -> int:
    """Inputs that share a scale: its default for int4, unless that does not divide them."""
    return math.gcd(128, shape.hidden, shape.mlp)
