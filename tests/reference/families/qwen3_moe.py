import torch

from tests.reference.routing import RoutedTinyModel
from tests.reference.tiny_model import LLAMA_LIKE

MODELS = {
    "qwen3_moe": RoutedTinyModel(
        "qwen3_moe",
        torch.bfloat16,
        {
            **LLAMA_LIKE,
            "num_hidden_layers": 3,
            "mlp_only_layers": [1],
            "num_experts": 5,
            "num_experts_per_tok": 3,
            "moe_intermediate_size": 37,
            "norm_topk_prob": True,
        },
    ),
}
