"""For tests of how processes start, fail and end."""

import json
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import grpc
import psutil
import pytest

from tests.support.cluster import HANG_GUARD, Process, Server
from tests.support.paths import LOCKSTEP, TINY_MODELS
from tests.support.protos import text_model_pb2

TINY = TINY_MODELS / "llama"
RANDOM = ("--random-weights", "--threads", 1)
PROMPT = [5, 6, 7]


def write_config(folder: Path, **changes: object) -> Path:
    config = {
        "model_type": "llama",
        "vocab_size": 512,
        "hidden_size": 128,
        "intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
        "dtype": "bfloat16",
    }
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


def generate(server: Server, model: str = "", **options: object) -> Any:
    request = text_model_pb2.GenerateRequest(model=model, prompt_ids=PROMPT, options=options)
    return server.text_model.Generate(request, timeout=HANG_GUARD)


def token_ids(messages: Iterable[Any]) -> list[int]:
    return [token.id for message in messages for token in message.tokens]


def answer(server: Server, model: str = "") -> list[int]:
    return token_ids(generate(server, model, max_tokens=8, temperature=0.8, seed=1))


def start_stream(server: Server, model: str = "") -> Any:
    stream = generate(server, model)
    next(stream)
    return stream


def error_code(stream: Any) -> grpc.StatusCode:
    with pytest.raises(grpc.RpcError) as error:
        list(stream)
    return error.value.code()


def is_gone(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def failure(process: Process) -> str:
    """The last line of a process that must fail, and with no other error before it."""
    assert process.wait() == 1
    assert [line for line in process.lines if " error " in line] == process.lines[-1:]
    return process.lines[-1]


def assert_quiet_exit(process: Process) -> None:
    assert process.wait() == 0
    noise = [line for line in process.lines if " info " not in line]
    assert [line for line in noise if "has no tokenizer.json" not in line] == []


def refusal(method: Any, request: Any, **how: Any) -> tuple[str, str]:
    """The name of the status that a unary call must fail with, and its message."""
    with pytest.raises(grpc.RpcError) as error:
        method(request, timeout=HANG_GUARD, **how)
    return error.value.code().name, error.value.details()


def run(*words: object, **how: Any) -> subprocess.CompletedProcess[str]:
    """`lockstep`, to its end. `how` goes to subprocess.run()."""
    command = [str(word) for word in (LOCKSTEP, *words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=HANG_GUARD, **how)


def peak_bytes(pid: int) -> int:
    """The most resident memory that a process has had, shared libraries included."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(kilobytes)
