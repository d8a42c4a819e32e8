from typing import Any

import torch

from tests.reference.routing import RoutedTinyModel
from tests.reference.tiny_model import LLAMA_LIKE


class TinyQwen3Next(RoutedTinyModel):
    def randomize(self, model: Any) -> None:
        super().randomize(model)
        for name, parameter in model.named_parameters():
            if name.endswith("A_log"):
                # From a head that remembers hundreds of tokens to one that soon forgets.
                parameter.data.copy_(torch.tensor([-6.0, -1.0, -7.0, -4.0]))
            elif name.endswith("norm.weight") and "linear_attn" not in name:
                parameter.data -= 1


MODELS = {
    "qwen3_next": TinyQwen3Next(
        "qwen3_next",
        torch.bfloat16,
        {
            **LLAMA_LIKE,
            "num_hidden_layers": 3,
            "full_attention_interval": 2,
            "head_dim": 24,
            # Three ranks split a key head's group, and one of five gets no head.
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
            "linear_key_head_dim": 22,
            "linear_value_head_dim": 19,
            "mlp_only_layers": [1],
            "num_experts": 5,
            "num_experts_per_tok": 2,
            "moe_intermediate_size": 13,
            "shared_expert_intermediate_size": 35,
        },
    ),
}
