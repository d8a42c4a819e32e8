"""Reads and rewrites checkpoints. NumPy has no bf16, so tensors stay as bytes."""

import json
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.paths import TINY_MODELS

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


def copy_tiny_model(name: str, parent: Path, **changes: Any) -> Path:
    """A copy with `changes` to its config.json, where `...` removes a key."""
    folder = shutil.copytree(TINY_MODELS / name, parent / name)
    config = json.loads((folder / "config.json").read_text()) | changes
    config = {key: value for key, value in config.items() if value is not ...}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
