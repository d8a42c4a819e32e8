"""Public models from the Hugging Face hub. Each function skips the test if it cannot have one."""

import functools
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download, try_to_load_from_cache


@functools.cache
def _snapshot(model: str, *patterns: str) -> Path | str:
    """Its folder, or what went wrong. hf_hub_download() would take 23 s to give up on a hub."""
    try:
        return Path(snapshot_download(model, allow_patterns=list(patterns)))
    except OSError as error:
        return str(error).partition("\n")[0]


def _folder_with(model: str, needed: str, *patterns: str) -> Path:
    found = _snapshot(model, needed, *patterns)
    if isinstance(found, str):
        pytest.skip(f"{model} cannot be had: {found}")
    if not (found / needed).exists():
        pytest.skip(f"{model} cannot be had: the cache lacks {needed}")
    return found


def published_model(model: str) -> Path:
    """The folder of one whose weights are a single file."""
    return _folder_with(model, "model.safetensors", "*.json")


def published_file(model: str, name: str) -> Path:
    cached = try_to_load_from_cache(model, name)
    return Path(cached) if isinstance(cached, str) else _folder_with(model, name) / name
