"""Asks a cluster.WorkerGroup itself for logits, with no router."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tests.support.cluster import HANG_GUARD, worker_group
from tests.support.protos import worker_pb2


@dataclass
class Logits:
    tokens: list[int]
    logits: npt.NDArray[np.float32]  # [tokens, vocabulary]
    cached_tokens: int
    finish_reason: int  # lockstep.worker.v1.FinishReason


def start_logits(stub: Any, prompt: Sequence[int], **fields: Any) -> Any:
    """Opens a Logits call. `fields` are those of lockstep.worker.v1.EngineRequest."""
    request = worker_pb2.EngineRequest(prompt=prompt, **fields)
    return stub.Logits(worker_pb2.LogitsRequest(request=request), timeout=HANG_GUARD)


def finish_logits(call: Any) -> Logits:
    """Reads a Logits call to its end. Several may be open, to share steps."""
    messages = list(call)
    return Logits(
        tokens=[message.token for message in messages],
        logits=np.stack([np.frombuffer(message.logits, "<f4") for message in messages]),
        cached_tokens=messages[-1].cached_tokens,
        finish_reason=messages[-1].finish_reason,
    )


def collect_logits(stub: Any, prompt: Sequence[int], **fields: Any) -> Logits:
    return finish_logits(start_logits(stub, prompt, **fields))


def logits_at(
    stub: Any, tokens: Sequence[int], positions: Sequence[int]
) -> npt.NDArray[np.float32]:
    """A row for each position. By the prefix cache, one just past a page is a decode step."""
    prompts = (tokens[: position + 1] for position in positions)
    return np.stack([collect_logits(stub, prompt, max_tokens=1).logits[0] for prompt in prompts])


def logits_of(
    folder: Path, *flags: object, tp: int = 1, max_tokens: int = 2
) -> npt.NDArray[np.float32]:
    """Those of one fixed prompt, from a group of its own that must use every tensor."""
    with worker_group(folder, tp, *flags) as group:
        assert "does not use" not in group.ranks[0].log
        return collect_logits(group.stub, range(100, 170), max_tokens=max_tokens).logits
