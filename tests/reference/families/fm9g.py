import torch

from tests.reference.plain_decoder import PlainTinyModel
from tests.reference.tiny_model import LLAMA_LIKE

FIELDS = {
    **LLAMA_LIKE,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "scale_emb": 3,
    "scale_depth": 0.9,
    "dim_model_base": 32,
    "rope_theta": 1e4,
    "rope_scaling": {
        "rope_type": "longrope",
        "original_max_position_embeddings": 128,
        "short_factor": [1.0, 1.1, 1.2, 1.3, 1.4],
        "long_factor": [1.5, 2.0, 3.0, 4.5, 6.0],
    },
}

MODELS = {"fm9g": PlainTinyModel("fm9g", torch.bfloat16, FIELDS)}
