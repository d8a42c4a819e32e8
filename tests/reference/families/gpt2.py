import torch

from tests.reference.tiny_model import CONTEXT, TinyModel

GPT2 = {"n_embd": 35, "n_head": 5, "n_layer": 2, "n_positions": CONTEXT}

MODELS = {
    "gpt2": TinyModel("gpt2", torch.float32, GPT2),
    "gpt2_scaled": TinyModel(
        "gpt2",
        torch.float16,
        {
            **GPT2,
            "n_inner": 51,
            "activation_function": "relu",
            "scale_attn_weights": False,
            "scale_attn_by_inverse_layer_idx": True,
            "tie_word_embeddings": False,
        },
    ),
}
