import torch

from tests.reference.tiny_model import LLAMA_LIKE, TinyModel

MODELS = {"mistral": TinyModel("mistral", torch.float16, {**LLAMA_LIKE, "sliding_window": 45})}
