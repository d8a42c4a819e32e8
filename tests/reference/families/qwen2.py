import torch

from tests.reference.tiny_model import LLAMA_LIKE, TinyModel

MODELS = {
    "qwen2": TinyModel(
        "qwen2",
        torch.float16,
        {
            **LLAMA_LIKE,
            "num_attention_heads": 7,
            "num_key_value_heads": 1,
            "head_dim": 6,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
        },
    ),
}
