"""A made-up vocabulary, in which every id is whole text, so that a server streams each token."""

import json
from pathlib import Path

SPACE, NEWLINE = "Ġ", "Ċ"  # As byte-level BPE spells them.
END = "<|endoftext|>"
MERGES = [f"{SPACE} w"]


def tokens(size: int) -> list[str]:
    """By id. END is the first."""
    known = [END, SPACE, NEWLINE, *map(chr, range(ord("!"), ord("~") + 1)), f"{SPACE}w"]
    return known + [f"{SPACE}w{index}" for index in range(len(known), size)]


def write_tokenizer(folder: Path, size: int) -> None:
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    options = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    vocabulary = {token: index for index, token in enumerate(tokens(size))}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": END, "special": True} | options],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": MERGES},
    }
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
