"""Runs prompts alone, so that tests can demand the same bits under other conditions."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tests.support.cluster import WorkerGroup, worker_group
from tests.support.logits import Logits, finish_logits, start_logits
from tests.support.paths import LOCKSTEP
from tests.support.protos import worker_pb2


def assert_same_bits(actual: npt.NDArray[np.float32], expected: npt.NDArray[np.float32]) -> None:
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(actual.view(np.uint32), expected.view(np.uint32))


class Case:
    """A model, random prompts of some lengths, and what each gives alone on one rank."""

    def __init__(
        self,
        folder: Path,
        flags: Sequence[object],
        lengths: Sequence[int],
        max_tokens: int,
        program: Path = LOCKSTEP,
    ) -> None:
        self.folder = folder
        self.flags = flags
        self.max_tokens = max_tokens
        self.program = program
        random = np.random.default_rng(0)
        self.prompts = [random.integers(331, size=length).tolist() for length in lengths]
        with self.group("--threads", 1, "--max-prefill-tokens", 512) as group:
            self.solo = [
                finish_logits(self.start(group, index, skip_prefix_cache=True))
                for index in range(len(lengths))
            ]

    def group(self, *flags: object, tp: int = 1) -> AbstractContextManager[WorkerGroup]:
        return worker_group(self.folder, tp, *self.flags, *flags, program=self.program)

    def start(self, group: WorkerGroup, index: int, **fields: Any) -> Any:
        sampling = worker_pb2.Sampling(temperature=0.9, top_k=50, top_p=0.95, seed=index)
        return start_logits(
            group.stub, self.prompts[index], sampling=sampling, max_tokens=self.max_tokens, **fields
        )

    def check_together(self, group: WorkerGroup, **fields: Any) -> list[Logits]:
        calls = [self.start(group, index, **fields) for index in range(len(self.prompts))]
        results = [finish_logits(call) for call in calls]
        for result, solo in zip(results, self.solo, strict=True):
            assert_same_bits(result.logits, solo.logits)
            assert result.tokens == solo.tokens
        return results
