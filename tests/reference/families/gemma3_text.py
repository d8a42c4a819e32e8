import torch

from tests.reference.tiny_model import LLAMA_LIKE, TinyModel

FIELDS = {
    **LLAMA_LIKE,
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "sliding_window": 19,
    "query_pre_attn_scalar": 150,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
        "full_attention": {"rope_type": "linear", "rope_theta": 5e4, "factor": 8.0},
    },
}

MODELS = {"gemma3_text": TinyModel("gemma3_text", torch.float16, FIELDS)}
