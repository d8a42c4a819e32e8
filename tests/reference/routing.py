"""Tiny mixtures of experts whose routing survives rounding.

With plain random weights some token always stands near a tie, where an f16 cache or a tensor core
picks another expert and the logits jump. So a few hidden values carry each token's liking for the
experts, in steps far above any rounding: no block writes to them, and routers read little else.
"""

from typing import Any

import torch

from tests.reference.tiny_model import TinyModel

LIKING_STEP = 0.3
ROUTER_GAIN = 2.0
ROUTER_NOISE = 0.003
BLOCK_OUTPUTS = ("o_proj", "out_proj", "down_proj")


class RoutedTinyModel(TinyModel):
    def randomize(self, model: Any) -> None:
        super().randomize(model)
        experts = model.config.num_experts
        for name, parameter in model.named_parameters():
            module = name.removesuffix(".weight")
            values = parameter.data
            if module.endswith("embed_tokens"):
                order = torch.rand(len(values), experts).argsort()
                values[:, :experts] = LIKING_STEP * (order - (experts - 1) / 2)
            elif module.endswith(BLOCK_OUTPUTS):
                values[..., :experts, :] = 0
            elif module.endswith("post_attention_layernorm"):
                values[:experts] = values[0].item()
            elif module.endswith("mlp.gate"):
                values.normal_(0, ROUTER_NOISE)
                values[torch.randperm(experts), torch.arange(experts)] += ROUTER_GAIN
