"""A small random checkpoint that transformers saves, and what transformers computes of it.

No size is a multiple of a vector or a panel, and each family has another dtype or RoPE type.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from transformers import AttentionInterface, AutoConfig, AutoModelForCausalLM
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import AttentionMaskInterface, sdpa_mask

VOCABULARY = 331
CONTEXT = 512
# Long enough to cross pages and two splits of attention.
TOKENS = 290
# Logits are kept only here, to keep the files small.
POSITIONS = [0, 1, 12, 31, 32, 33, 127, 128, 129, 200, 255, 256, 257, TOKENS - 1]
# Keys and queries are kept only here.
HEAD_POSITIONS = [0, 1, 33, 200, TOKENS - 1]
TOP_LOGPROBS = 2

LLAMA_LIKE = {
    "hidden_size": 42,
    "intermediate_size": 75,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 10,
    "max_position_embeddings": CONTEXT,
}


def randomize(model: Any) -> None:
    """Gives every parameter an effect, which the default zeros and ones would hide."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.dim() >= 2:
                parameter.normal_(0, 0.2)
            else:
                parameter.normal_(0 if name.endswith("bias") else 1, 0.2)


def results(
    logits: torch.Tensor, keys: list[torch.Tensor], queries: list[torch.Tensor]
) -> dict[str, npt.NDArray[np.float32]]:
    return {
        "logits": logits.numpy(),
        "logprobs": logits[:-1].log_softmax(-1).numpy(),
        "keys": torch.stack(keys).numpy(),
        "queries": torch.stack(queries).numpy(),
    }


def prefill(folder: Path | str, tokens: Sequence[int]) -> dict[str, npt.NDArray[np.float32]]:
    """Runs the model in f32. Keys and queries are [layer, head, position, head_dim]."""
    keys, queries = [], []

    def attend(module: Any, query: Any, key: Any, *rest: Any, **options: Any) -> Any:
        queries.append(query[0])
        keys.append(key[0])
        return sdpa_attention_forward(module, query, key, *rest, **options)

    AttentionInterface.register("recording", attend)
    # Without this the mask is left out, and with it any sliding window.
    AttentionMaskInterface.register("recording", sdpa_mask)
    model = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="recording",
        experts_implementation="eager",  # The default needs widths that fill 16 bytes.
    )
    with torch.no_grad():
        logits = model(torch.tensor([tokens])).logits[0]
    return results(logits, keys, queries)


@dataclass
class TinyModel:
    """A family that transformers lacks overrides `save` and `prefill`."""

    model_type: str
    dtype: torch.dtype
    fields: dict[str, Any]
    shard_size: str = "1GB"

    def randomize(self, model: Any) -> None:
        randomize(model)

    def save(self, folder: Path) -> None:
        config = AutoConfig.for_model(
            self.model_type,
            vocab_size=VOCABULARY,
            bos_token_id=None,
            eos_token_id=None,
            **self.fields,
        )
        model = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call, unused-ignore]
        self.randomize(model)
        model.to(self.dtype).save_pretrained(folder, max_shard_size=self.shard_size)
        (folder / "generation_config.json").unlink(missing_ok=True)

    def prefill(self, folder: Path, tokens: Sequence[int]) -> dict[str, npt.NDArray[np.float32]]:
        return prefill(folder, tokens)

    def reference(self, folder: Path, tokens: npt.NDArray[np.int32]) -> dict[str, Any]:
        """The contents of expected.npz."""
        full = self.prefill(folder, tokens.tolist())
        logprobs = full["logprobs"]
        return {
            "tokens": tokens,
            "positions": np.array(POSITIONS, dtype=np.int32),
            "logits": full["logits"][POSITIONS],
            "logprobs": logprobs[np.arange(len(logprobs)), tokens[1:]],
            "top_logprobs": -np.sort(-logprobs)[:, :TOP_LOGPROBS],
            "head_positions": np.array(HEAD_POSITIONS, dtype=np.int32),
            "keys": full["keys"][:, :, HEAD_POSITIONS],
            "queries": full["queries"][:, :, HEAD_POSITIONS],
        }

    def write(self, folder: Path) -> None:
        torch.manual_seed(0)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.save(folder)
        tokens = torch.randint(VOCABULARY, (TOKENS,)).numpy().astype(np.int32)
        np.savez(folder / "expected.npz", **self.reference(folder, tokens))
