import torch

from tests.reference.tiny_model import LLAMA_LIKE, TinyModel

YARN_ROPE = {
    "rope_type": "yarn",
    "rope_theta": 1000.0,
    "factor": 4.0,
    "original_max_position_embeddings": 128,
}


MODELS = {
    "qwen3": TinyModel(
        "qwen3",
        torch.bfloat16,
        {
            **LLAMA_LIKE,
            "num_key_value_heads": 3,
            "head_dim": 38,
            "tie_word_embeddings": True,
            "rope_parameters": YARN_ROPE,
        },
    ),
}
