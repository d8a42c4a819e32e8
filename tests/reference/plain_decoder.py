"""A Llama-like decoder with muP scalars in plain PyTorch, for families that transformers lacks.

It follows the published math, reads the weights by name, and keeps no cache.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from tests.reference.tiny_model import VOCABULARY, TinyModel, results


class PlainDecoder:
    """Heads are [head, token, head_dim]. A family overrides `mixer` and `mixer_shapes`."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.weights: dict[str, Tensor] = {}
        self.keys: list[Tensor] = []
        self.queries: list[Tensor] = []

    def mixer_shapes(self, layer: int) -> dict[str, tuple[int, ...]]:
        """Of the modules under the layer's `self_attn`."""
        hidden, head_dim = self.config["hidden_size"], self.config["head_dim"]
        query = self.config["num_attention_heads"] * head_dim
        key = self.config["num_key_value_heads"] * head_dim
        return {
            "q_proj": (query, hidden),
            "k_proj": (key, hidden),
            "v_proj": (key, hidden),
            "o_proj": (hidden, query),
        }

    def shapes(self) -> dict[str, tuple[int, ...]]:
        hidden, wide = self.config["hidden_size"], self.config["intermediate_size"]
        table = (self.config["vocab_size"], hidden)
        modules: dict[str, tuple[int, ...]] = {"model.embed_tokens": table, "model.norm": (hidden,)}
        if not self.config["tie_word_embeddings"]:
            modules["lm_head"] = table
        for layer in range(self.config["num_hidden_layers"]):
            parts = {
                "input_layernorm": (hidden,),
                "post_attention_layernorm": (hidden,),
                "mlp.gate_proj": (wide, hidden),
                "mlp.up_proj": (wide, hidden),
                "mlp.down_proj": (hidden, wide),
                **{f"self_attn.{name}": shape for name, shape in self.mixer_shapes(layer).items()},
            }
            modules |= {f"model.layers.{layer}.{name}": shape for name, shape in parts.items()}
        return {f"{module}.weight": shape for module, shape in modules.items()}

    def linear(self, module: str, x: Tensor) -> Tensor:
        return x @ self.weights[f"{module}.weight"].T

    def norm(self, module: str, x: Tensor) -> Tensor:
        scale = torch.rsqrt(x.square().mean(-1, keepdim=True) + self.config["rms_norm_eps"])
        return x * scale * self.weights[f"{module}.weight"]

    def heads(self, module: str, x: Tensor) -> Tensor:
        return self.linear(module, x).reshape(len(x), -1, self.config["head_dim"]).transpose(0, 1)

    def rotate(self, heads: Tensor) -> Tensor:
        """Half-split RoPE. LongRoPE picks its factors by the sequence's length."""
        _, length, width = heads.shape
        frequencies = 1 / self.config["rope_theta"] ** (torch.arange(0, width, 2) / width)
        amplitude = 1.0
        if scaling := self.config.get("rope_scaling"):
            original = scaling["original_max_position_embeddings"]
            frequencies /= torch.tensor(
                scaling["long_factor" if length > original else "short_factor"]
            )
            stretch = self.config["max_position_embeddings"] / original
            amplitude = math.sqrt(1 + math.log(stretch) / math.log(original))
        angles = torch.arange(length)[:, None] * frequencies
        cos, sin = amplitude * angles.cos(), amplitude * angles.sin()
        first, second = heads.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, seen: Tensor | None = None
    ) -> Tensor:
        """Causal attention, as [token, all heads]. `seen` may hide more: [KV head, query, key]."""
        self.queries.append(query)
        self.keys.append(key)
        group, length = len(query) // len(key), query.shape[1]
        visible = torch.ones(length, length, dtype=torch.bool).tril()
        if seen is not None:
            visible = visible & seen.repeat_interleave(group, 0)
        scores = query @ key.repeat_interleave(group, 0).mT / math.sqrt(query.shape[-1])
        weights = scores.masked_fill(~visible, -math.inf).softmax(-1)
        return (weights @ value.repeat_interleave(group, 0)).transpose(0, 1).flatten(1)

    def mixer(self, layer: int, x: Tensor) -> Tensor:
        name = f"model.layers.{layer}.self_attn"
        query, key, value = (self.heads(f"{name}.{part}_proj", x) for part in "qkv")
        return self.linear(
            f"{name}.o_proj", self.attend(self.rotate(query), self.rotate(key), value)
        )

    def mlp(self, name: str, x: Tensor) -> Tensor:
        gate = torch.nn.functional.silu(self.linear(f"{name}.gate_proj", x))
        return self.linear(f"{name}.down_proj", gate * self.linear(f"{name}.up_proj", x))

    def logits(self, tokens: Sequence[int]) -> Tensor:
        config = self.config
        depth = config["scale_depth"] / math.sqrt(config["num_hidden_layers"])
        h: Tensor = self.weights["model.embed_tokens.weight"][list(tokens)] * config["scale_emb"]
        for layer in range(config["num_hidden_layers"]):
            name = f"model.layers.{layer}"
            h = h + depth * self.mixer(layer, self.norm(f"{name}.input_layernorm", h))
            h = h + depth * self.mlp(
                f"{name}.mlp", self.norm(f"{name}.post_attention_layernorm", h)
            )
        h = self.norm("model.norm", h) * config["dim_model_base"] / config["hidden_size"]
        return self.linear("model.embed_tokens" if config["tie_word_embeddings"] else "lm_head", h)


@dataclass
class PlainTinyModel(TinyModel):
    decoder: type[PlainDecoder] = PlainDecoder

    def save(self, folder: Path) -> None:
        config = {
            "model_type": self.model_type,
            "dtype": str(self.dtype).removeprefix("torch."),
            "vocab_size": VOCABULARY,
            **self.fields,
        }
        (folder / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
        weights = {
            name: torch.normal(float(len(shape) == 1), 0.2, shape).to(self.dtype)
            for name, shape in self.decoder(config).shapes().items()
        }
        save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})

    def prefill(self, folder: Path, tokens: Sequence[int]) -> dict[str, npt.NDArray[np.float32]]:
        model = self.decoder(json.loads((folder / "config.json").read_text()))
        stored = load_file(folder / "model.safetensors")
        model.weights = {name: weight.float() for name, weight in stored.items()}
        return results(model.logits(tokens), model.keys, model.queries)
