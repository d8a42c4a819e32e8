import torch

from tests.reference.tiny_model import LLAMA_LIKE, TinyModel

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 8.0,
    "original_max_position_embeddings": 128,
}

MODELS = {
    "llama": TinyModel("llama", torch.bfloat16, {**LLAMA_LIKE, "rope_parameters": LLAMA3_ROPE}),
    "llama_biased": TinyModel(
        "llama",
        torch.float32,
        {
            **LLAMA_LIKE,
            "num_key_value_heads": 6,
            "attention_bias": True,
            "mlp_bias": True,
            "hidden_act": "gelu",
            "tie_word_embeddings": True,
            "rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.5},
        },
        shard_size="60KB",
    ),
}
