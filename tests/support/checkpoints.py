"""Reads and rewrites checkpoints. NumPy has no bf16, so tensors stay as bytes."""

import json
import shutil
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tests.support.paths import TINY_MODELS

TINY = TINY_MODELS / "llama"
# The flags for a folder of write_config().
RANDOM = ("--random-weights", "--threads", 1)
TINY_MODEL_NAMES = sorted(folder.name for folder in TINY_MODELS.iterdir())
# One model of each family: the one that is named after its `model_type`.
FAMILY_NAMES = [
    name
    for name in TINY_MODEL_NAMES
    if json.loads((TINY_MODELS / name / "config.json").read_text())["model_type"] == name
]


@dataclass
class RawTensor:
    dtype: str  # As safetensors spells it.
    shape: list[int]
    data: bytes

    def widened(self) -> "RawTensor":
        """The same values as F32, from BF16 or F16."""
        if self.dtype == "BF16":
            data = (np.frombuffer(self.data, "<u2").astype("<u4") << 16).tobytes()
        else:
            assert self.dtype == "F16", self.dtype
            data = np.frombuffer(self.data, "<f2").astype("<f4").tobytes()
        return RawTensor("F32", self.shape, data)


def read_tensors(file: Path) -> dict[str, RawTensor]:
    content = file.read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + length])
    header.pop("__metadata__", None)
    data = content[8 + length :]
    return {
        name: RawTensor(entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def write_tensors(file: Path, tensors: dict[str, RawTensor]) -> None:
    header = {}
    end = 0
    for name, tensor in tensors.items():
        offsets = [end, end := end + len(tensor.data)]
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with file.open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        out.writelines(tensor.data for tensor in tensors.values())


@contextmanager
def edited_tensors(folder: Path) -> Iterator[dict[str, RawTensor]]:
    """Those of its model.safetensors, which are written back at the end."""
    tensors = read_tensors(folder / "model.safetensors")
    yield tensors
    write_tensors(folder / "model.safetensors", tensors)


def copy_tiny_model(name: str, parent: Path, **changes: Any) -> Path:
    """A copy with `changes` to its config.json, where `...` removes a key."""
    folder = shutil.copytree(TINY_MODELS / name, parent / name)
    config = json.loads((folder / "config.json").read_text()) | changes
    config = {key: value for key, value in config.items() if value is not ...}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_config(folder: Path, **changes: object) -> Path:
    """Makes `folder` a small Llama with a long context and no weights."""
    config = {
        "model_type": "llama",
        "vocab_size": 512,
        "hidden_size": 128,
        "intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
        "dtype": "bfloat16",
    }
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder
