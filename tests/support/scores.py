"""Reads logprobs and attention snapshots from the public API as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tests.support.cluster import HANG_GUARD, Server
from tests.support.protos import text_model_pb2

Arrays = dict[str, npt.NDArray[np.float32]]


def logprobs_of(tokens: Sequence[Any]) -> Arrays:
    scores = [token.logprobs for token in tokens]
    return {
        "logprobs": np.array([score.chosen.logprob for score in scores], np.float32),
        "top_logprobs": np.array([[top.logprob for top in s.top] for s in scores], np.float32),
    }


def prompt_logprobs(server: Server, prompt: Sequence[int], top: int) -> Arrays:
    """Those of every token but the first."""
    options = {"max_tokens": 1, "prompt_logprobs": top}
    request = text_model_pb2.GenerateRequest(prompt_ids=prompt, options=options)
    first, *_ = server.text_model.Generate(request, timeout=HANG_GUARD)
    assert [token.id for token in first.prompt_tokens] == list(prompt)
    return logprobs_of(first.prompt_tokens[1:])


def attention(server: Server, prompt: Sequence[int]) -> Arrays:
    """Keys and queries, each as [layer, head, position, head_dim], of the layers that have keys."""
    request = text_model_pb2.InspectAttentionRequest(prompt_ids=prompt)
    layers = list(server.text_model.InspectAttention(request, timeout=HANG_GUARD))
    shape = (len(layers), -1, len(prompt), layers[0].head_dim)
    return {
        part: np.array(
            [[head.values for head in getattr(layer, part)] for layer in layers], np.float32
        ).reshape(shape)
        for part in ("keys", "queries")
    }
