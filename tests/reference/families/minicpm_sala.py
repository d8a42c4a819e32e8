"""MiniCPM-SALA's two mixers in plain PyTorch, from the published math."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from safetensors.torch import load_file
from torch import Tensor

from tests.reference.plain_decoder import PlainDecoder, PlainTinyModel
from tests.reference.tiny_model import LLAMA_LIKE, POSITIONS

# From token 140 on, a query keeps four blocks: the first, the last two, and the best of the rest.
SPARSE = {
    "kernel_size": 8,
    "kernel_stride": 4,
    "block_size": 32,
    "init_blocks": 1,
    "window_size": 32,
    "topk": 3,
    "dense_len": 140,
    "use_nope": False,
}
FIELDS = {
    **LLAMA_LIKE,
    "mixer_types": ["lightning-attn", "minicpm4"],
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e4,
    "tie_word_embeddings": False,
    "scale_emb": 3,
    "scale_depth": 1.2,
    "dim_model_base": 36,
    "lightning_nh": 6,
    "lightning_nkv": 6,
    "lightning_head_dim": 10,
    "lightning_scale": "1/sqrt(d)",
    "lightning_use_rope": True,
    "qk_norm": True,
    "use_output_norm": True,
    "use_output_gate": True,
    "attn_use_rope": False,
    "attn_use_output_gate": True,
    "sparse_config": SPARSE,
}
# Changes to the config. Where one makes a tensor shorter, its first rows are used.
VARIANTS: dict[str, dict[str, Any]] = {
    "plain": {},
    "dense": {"sparse_config": None},
    "only_lightning": {
        "num_hidden_layers": 1,
        "mixer_types": ["lightning"],
        "lightning_nkv": 2,
        "use_output_norm": False,
    },
    "switches": {
        "lightning_scale": "1/d",
        "lightning_use_rope": False,
        "qk_norm": False,
        "use_output_norm": False,
        "use_output_gate": False,
        "attn_use_rope": True,
        "attn_use_output_gate": False,
    },
    "release_windows": {
        "sparse_config": {
            "kernel_size": 32,
            "kernel_stride": 16,
            "block_size": 64,
            "init_blocks": 0,
            "window_size": 0,
            "topk": 2,
            "dense_len": 140,
            "use_nope": True,
        }
    },
}
# Either side of `dense_len`, and past it.
VARIANT_POSITIONS = [138, 139, 200, 289]


def slopes(heads: int) -> list[float]:
    power = 2 ** int(math.log2(heads))
    if power == heads:
        return [2 ** (-8 * (head + 1) / heads) for head in range(heads)]
    return slopes(power) + slopes(2 * power)[::2][: heads - power]


class Sala(PlainDecoder):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        # By position: how far the scores are from choosing other blocks, as a share of them.
        self.margins: dict[int, float] = {}

    def is_sparse(self, layer: int) -> bool:
        return bool(self.config["mixer_types"][layer] == "minicpm4")

    def mixer_shapes(self, layer: int) -> dict[str, tuple[int, ...]]:
        shapes = super().mixer_shapes(layer)
        if self.is_sparse(layer):
            return shapes | {"o_gate": shapes["q_proj"]}
        width, hidden = shapes["q_proj"]
        head_dim = self.config["head_dim"]
        key = (self.config["lightning_nkv"] * head_dim, hidden)
        return shapes | {
            "k_proj": key,
            "v_proj": key,
            "q_norm": (head_dim,),
            "k_norm": (head_dim,),
            "o_norm": (width,),
            "z_proj": (width, hidden),
        }

    def mixer(self, layer: int, x: Tensor) -> Tensor:
        name = f"model.layers.{layer}.self_attn"
        mixed = self.sparse(name, x) if self.is_sparse(layer) else self.lightning(name, x)
        return self.linear(f"{name}.o_proj", mixed)

    def lightning(self, name: str, x: Tensor) -> Tensor:
        """In its parallel form, which has no state."""
        config = self.config
        query, key, value = (self.heads(f"{name}.{part}_proj", x) for part in "qkv")
        if config["qk_norm"]:
            query, key = self.norm(f"{name}.q_norm", query), self.norm(f"{name}.k_norm", key)
        if config["lightning_use_rope"]:
            query, key = self.rotate(query), self.rotate(key)
        heads, length, width = query.shape
        key, value = (part.repeat_interleave(heads // len(part), 0) for part in (key, value))
        age = (torch.arange(length)[:, None] - torch.arange(length)).clamp(min=0)
        decay = (-torch.tensor(slopes(heads))[:, None, None] * age).exp().tril()
        scale = {"1/sqrt(d)": width**-0.5, "1/d": 1 / width}.get(config["lightning_scale"], 1)
        out: Tensor = (scale * (query @ key.mT * decay) @ value).transpose(0, 1).flatten(1)
        if config["use_output_norm"]:
            out = self.norm(f"{name}.o_norm", out)
        if config["use_output_gate"]:
            out = out * self.linear(f"{name}.z_proj", x).sigmoid()
        return out

    def sparse(self, name: str, x: Tensor) -> Tensor:
        query, key, value = (self.heads(f"{name}.{part}_proj", x) for part in "qkv")
        if self.config["attn_use_rope"]:
            query, key = self.rotate(query), self.rotate(key)
        seen = torch.ones(len(key), len(x), len(x), dtype=torch.bool)
        if rules := self.config["sparse_config"]:
            block_of = torch.arange(len(x)) // rules["block_size"]
            for head, group in enumerate(query.chunk(len(key))):
                for position in range(rules["dense_len"] - 1, len(x)):
                    blocks = self.select(group[:, position], key[head, : position + 1])
                    seen[head, position] = torch.isin(block_of, torch.tensor(blocks))
        out = self.attend(query, key, value, seen)
        if self.config["attn_use_output_gate"]:
            out = out * self.linear(f"{name}.o_gate", x).sigmoid()
        return out

    def select(self, queries: Tensor, keys: Tensor) -> list[int]:
        """The blocks that the last token's query heads keep of one KV head."""
        rules = self.config["sparse_config"]
        size, stride, block = rules["kernel_size"], rules["kernel_stride"], rules["block_size"]

        def weights(factor: int) -> Tensor:
            means = keys.unfold(0, factor * size, factor * stride).mean(-1)
            return (queries @ means.T / math.sqrt(keys.shape[1])).exp()

        fine = (weights(1) / weights(4).sum(-1, keepdim=True)).sum(0).tolist()
        position, per_block = len(keys) - 1, block // stride
        own, near = position // block, rules["window_size"] // block
        scores = [
            math.inf
            if index < rules["init_blocks"] or index >= own - near
            else max(fine[max(index * per_block - 1, 0) : (index + 1) * per_block], default=0)
            for index in range(own + 1)
        ]
        order = sorted(range(own + 1), key=lambda index: -scores[index])
        kept, dropped = order[: rules["topk"] + near], order[rules["topk"] + near :]
        if dropped:
            # A window that two blocks share ties them exactly, whatever the rounding.
            edge = scores[dropped[0]], scores[kept[-1]]
            rivals = [score for score in fine + scores if score not in edge]
            gaps = [abs(1 - score / edge[0]) for score in rivals if edge[0] == edge[1]]
            margin = min(gaps) if gaps else 1 - edge[0] / edge[1]
            self.margins[position] = min(margin, self.margins.get(position, 1))
        return kept


class TinySala(PlainTinyModel):
    def run(self, folder: Path, tokens: Sequence[int], changes: dict[str, Any]) -> Tensor:
        """Selection is discontinuous, so it makes sure that rounding cannot change it."""
        model = Sala(json.loads((folder / "config.json").read_text()) | changes)
        stored = load_file(folder / "model.safetensors")
        model.weights = {
            name: stored[name][: shape[0]].float() for name, shape in model.shapes().items()
        }
        logits = model.logits(tokens)
        # No layer follows the sparse one, so a choice sways only its own position. Tests read
        # every position in f32, and POSITIONS in f16 too. They read a variant only in f32.
        needed = dict.fromkeys(VARIANT_POSITIONS if changes else range(len(tokens)), 2e-5)
        needed |= dict.fromkeys([] if changes else POSITIONS, 1e-2)
        for position, least in needed.items():
            assert model.margins.get(position, 1) > least, (position, model.margins[position])
        return logits

    def reference(self, folder: Path, tokens: npt.NDArray[np.int32]) -> dict[str, Any]:
        variants = {"variant_positions": np.array(VARIANT_POSITIONS, dtype=np.int32)}
        for name, changes in VARIANTS.items():
            logits = self.run(folder, tokens.tolist(), changes)
            variants[f"{name}_changes"] = np.array(json.dumps(changes))
            variants[f"{name}_logits"] = logits[VARIANT_POSITIONS].numpy()
        return super().reference(folder, tokens) | variants


MODELS = {"minicpm_sala": TinySala("minicpm_sala", torch.float16, FIELDS, decoder=Sala)}
