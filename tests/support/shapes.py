"""Model shapes, what they cost to run, and random checkpoints of them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from tests.support.checkpoints import RawTensor, write_tensors
from tests.support.vocabulary import write_tokenizer

# Of a layer's weight and of the head's, with its share of its group's scale.
WEIGHT_BITS = {"bf16": (16, 16), "int8": (8.5, 8.5), "int4": (4.5, 8.5)}


@dataclass(frozen=True)
class Shape:
    """A dense decoder."""

    name: str
    model_type: str
    vocabulary: int
    hidden: int
    mlp: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    context: int
    tied: bool = True  # Whether the embedding is the output head too.

    def mlp_modules(self, parent: str) -> dict[str, tuple[int, ...]]:
        return {
            f"{parent}.gate_proj": (self.mlp, self.hidden),
            f"{parent}.up_proj": (self.mlp, self.hidden),
            f"{parent}.down_proj": (self.hidden, self.mlp),
        }

    def tensors(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Each tensor's name in transformers, and its shape."""
        queries, keys = self.heads * self.head_dim, self.kv_heads * self.head_dim
        layer: dict[str, tuple[int, ...]] = {
            "input_layernorm": (self.hidden,),
            "self_attn.q_proj": (queries, self.hidden),
            "self_attn.k_proj": (keys, self.hidden),
            "self_attn.v_proj": (keys, self.hidden),
            "self_attn.o_proj": (self.hidden, queries),
            "post_attention_layernorm": (self.hidden,),
            **self.mlp_modules("mlp"),
        }
        if self.model_type.startswith("qwen3"):
            layer |= {"self_attn.q_norm": (self.head_dim,), "self_attn.k_norm": (self.head_dim,)}
        yield "model.embed_tokens.weight", (self.vocabulary, self.hidden)
        if not self.tied:
            yield "lm_head.weight", (self.vocabulary, self.hidden)
        yield "model.norm.weight", (self.hidden,)
        for index in range(self.layers):
            for module, shape in layer.items():
                yield f"model.layers.{index}.{module}.weight", shape

    @property
    def weight_bytes(self) -> int:
        return 2 * sum(int(np.prod(shape)) for _, shape in self.tensors())

    @property
    def multiplied_bytes(self) -> int:
        """Of an embedding that is not the head, a step reads only its tokens' rows."""
        return self.weight_bytes - (0 if self.tied else 2 * self.vocabulary * self.hidden)

    @property
    def kv_bytes_per_token(self) -> int:
        return 2 * 2 * self.layers * self.kv_heads * self.head_dim

    @property
    def head_weights(self) -> int:
        return self.vocabulary * self.hidden

    @property
    def layer_weights(self) -> int:
        """Those that one token meets."""
        return self.multiplied_bytes // 2 - self.head_weights

    def decode_bytes(self, tokens: int, weights: str = "bf16", depth: int = 0) -> float:
        """What a step reads, on average, while decoding `tokens` after a context of `depth`."""
        layer_bits, head_bits = WEIGHT_BITS[weights]
        bits = layer_bits * self.layer_weights + head_bits * self.head_weights
        return bits / 8 + self.kv_bytes_per_token * (depth + tokens / 2)

    def prefill_operations(self, tokens: int) -> float:
        """For each of `tokens`. The output head runs for only the last, and is left out."""
        return 2 * self.layer_weights + 4 * self.layers * self.heads * self.head_dim * tokens / 2

    def request_operations(self, prompt_tokens: int, output_tokens: int) -> float:
        """For a whole request. Its last token is drawn, and never run."""
        run = prompt_tokens + output_tokens - 1
        return run * self.prefill_operations(run) + 2 * self.head_weights * output_tokens

    def random_tensors(self) -> Iterator[tuple[str, npt.NDArray[np.float32]]]:
        """Values that bf16 holds exactly, and that keep activations near 1."""
        random = np.random.default_rng(0)
        for name, shape in self.tensors():
            values = random.standard_normal(shape, dtype=np.float32)
            values /= np.float32(shape[-1] ** 0.5 if len(shape) == 2 else 10)
            if len(shape) == 1:
                values += 1
            yield name, (values.view(np.uint32) & 0xFFFF0000).view(np.float32)

    def checkpoint(self, parent: Path) -> Path:
        """The folder of a bf16 checkpoint, which is written on first use."""
        folder = parent / self.name
        if (folder / "tokenizer.json").exists():  # It is written last.
            return folder
        folder.mkdir(parents=True, exist_ok=True)
        tensors = {
            name: RawTensor("BF16", list(values.shape), to_bf16(values).tobytes())
            for name, values in self.random_tensors()
        }
        write_tensors(folder / "model.safetensors", tensors)
        (folder / "config.json").write_text(json.dumps(self.config()))
        write_tokenizer(folder, self.vocabulary)
        return folder

    def config(self) -> dict[str, object]:
        return {
            "model_type": self.model_type,
            "architectures": [f"{self.model_type.title().replace('_', '')}ForCausalLM"],
            "torch_dtype": "bfloat16",
            "vocab_size": self.vocabulary,
            "hidden_size": self.hidden,
            "intermediate_size": self.mlp,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_dim,
            "max_position_embeddings": self.context,
            "tie_word_embeddings": self.tied,
        }


@dataclass(frozen=True, kw_only=True)
class MoeShape(Shape):
    """A decoder whose every layer has experts, each `mlp` wide."""

    experts: int
    chosen: int

    def mlp_modules(self, parent: str) -> dict[str, tuple[int, ...]]:
        modules: dict[str, tuple[int, ...]] = {f"{parent}.gate": (self.experts, self.hidden)}
        for expert in range(self.experts):
            modules |= super().mlp_modules(f"{parent}.experts.{expert}")
        return modules

    @property
    def multiplied_bytes(self) -> int:
        """By one token."""
        idle_experts = self.layers * (self.experts - self.chosen)
        return super().multiplied_bytes - idle_experts * 2 * 3 * self.mlp * self.hidden

    def random_tensors(self) -> Iterator[tuple[str, npt.NDArray[np.float32]]]:
        """A token must outweigh its context, or all would choose the same few experts."""
        for name, values in super().random_tensors():
            yield name, values * np.float32(128) if "embed_tokens" in name else values

    def config(self) -> dict[str, object]:
        return super().config() | {
            "num_experts": self.experts,
            "num_experts_per_tok": self.chosen,
            "moe_intermediate_size": self.mlp,
            "norm_topk_prob": True,
        }


def to_bf16(values: npt.NDArray[np.float32]) -> npt.NDArray[np.uint16]:
    return (values.view(np.uint32) >> 16).astype(np.uint16)


QWEN3_06B = Shape("Qwen3-0.6B", "qwen3", 151936, 1024, 3072, 28, 16, 8, 128, 40960)
QWEN3_8B = Shape("Qwen3-8B", "qwen3", 151936, 4096, 12288, 36, 32, 8, 128, 40960, tied=False)
# A sixteenth of the layers and of the vocabulary, so that the head has its true share of a step.
QWEN3_30B_A3B_CUT = MoeShape(
    "Qwen3-30B-A3B-cut", "qwen3_moe", 9496, 2048, 768, 3, 32, 4, 128, 40960,
    tied=False, experts=128, chosen=8,
)  # fmt: skip
SHAPES = [
    QWEN3_06B,
    Shape("SmolLM2-135M", "llama", 49152, 576, 1536, 30, 9, 3, 64, 8192),
]
