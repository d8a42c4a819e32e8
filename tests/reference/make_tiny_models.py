"""Writes tests/data/tiny_models: random checkpoints, and what transformers computes of them.

Run it in the environment of `make test-reference`:

    python -m tests.reference.make_tiny_models

No size is a multiple of a vector or a panel, and each family has another dtype or RoPE type.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from transformers import AttentionInterface, AutoConfig, AutoModelForCausalLM
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from tests.support.paths import TINY_MODELS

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
GPT2 = {"n_embd": 35, "n_head": 5, "n_layer": 2, "n_positions": CONTEXT}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 8.0,
    "original_max_position_embeddings": 128,
}
YARN_ROPE = {
    "rope_type": "yarn",
    "rope_theta": 1000.0,
    "factor": 4.0,
    "original_max_position_embeddings": 128,
}

# name: (model_type, dtype, largest shard, config)
MODELS: dict[str, tuple[str, torch.dtype, str, dict[str, Any]]] = {
    "llama": ("llama", torch.bfloat16, "1GB", {**LLAMA_LIKE, "rope_parameters": LLAMA3_ROPE}),
    "llama_biased": (
        "llama",
        torch.float32,
        "60KB",
        {
            **LLAMA_LIKE,
            "num_key_value_heads": 6,
            "attention_bias": True,
            "mlp_bias": True,
            "hidden_act": "gelu",
            "tie_word_embeddings": True,
            "rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.5},
        },
    ),
    "qwen2": (
        "qwen2",
        torch.float16,
        "1GB",
        {
            **LLAMA_LIKE,
            "num_attention_heads": 7,
            "num_key_value_heads": 1,
            "head_dim": 6,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
        },
    ),
    "qwen3": (
        "qwen3",
        torch.bfloat16,
        "1GB",
        {
            **LLAMA_LIKE,
            "num_key_value_heads": 3,
            "head_dim": 38,
            "tie_word_embeddings": True,
            "rope_parameters": YARN_ROPE,
        },
    ),
    "gpt2": ("gpt2", torch.float32, "1GB", GPT2),
    "gpt2_scaled": (
        "gpt2",
        torch.float16,
        "1GB",
        {
            **GPT2,
            "n_inner": 51,
            "activation_function": "relu",
            "scale_attn_weights": False,
            "scale_attn_by_inverse_layer_idx": True,
            "tie_word_embeddings": False,
        },
    ),
}


def randomize(model: Any) -> None:
    """Gives every parameter an effect, which the default zeros and ones would hide."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.dim() == 2:
                parameter.normal_(0, 0.2)
            else:
                parameter.normal_(0 if name.endswith("bias") else 1, 0.2)


def prefill(folder: Path | str, tokens: Sequence[int]) -> dict[str, npt.NDArray[np.float32]]:
    """Runs the model in f32. Keys and queries are [layer, head, position, head_dim]."""
    keys, queries = [], []

    def attend(module: Any, query: Any, key: Any, *rest: Any, **options: Any) -> Any:
        queries.append(query[0])
        keys.append(key[0])
        return sdpa_attention_forward(module, query, key, *rest, **options)

    AttentionInterface.register("recording", attend)
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="recording"
    )
    with torch.no_grad():
        logits = model(torch.tensor([tokens])).logits[0]
    return {
        "logits": logits.numpy(),
        "logprobs": logits[:-1].log_softmax(-1).numpy(),
        "keys": torch.stack(keys).numpy(),
        "queries": torch.stack(queries).numpy(),
    }


def reference(folder: Path, tokens: npt.NDArray[np.int32]) -> dict[str, Any]:
    """The contents of expected.npz."""
    full = prefill(folder, tokens.tolist())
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


def write_model(folder: Path) -> None:
    model_type, dtype, shard_size, fields = MODELS[folder.name]
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        model_type, vocab_size=VOCABULARY, bos_token_id=None, eos_token_id=None, **fields
    )
    model = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call, unused-ignore]
    randomize(model)
    shutil.rmtree(folder, ignore_errors=True)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    (folder / "generation_config.json").unlink(missing_ok=True)

    tokens = torch.randint(VOCABULARY, (TOKENS,)).numpy().astype(np.int32)
    np.savez(folder / "expected.npz", **reference(folder, tokens))


def main() -> None:
    for name in MODELS:
        write_model(TINY_MODELS / name)


if __name__ == "__main__":
    main()
