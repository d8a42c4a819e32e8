"""Small SentencePiece models, and the folders that publishers put them in."""

import functools
import io
import json
import random
from pathlib import Path
from typing import Any

import sentencepiece

from tests.models.tokenizer.texts import WORDS, seeded_texts

Json = dict[str, Any]

SIZE = 800

_LOSSLESS = {
    "model_type": "bpe",
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
    "split_digits": True,
}
TRAINING: dict[str, Json] = {
    "llama": _LOSSLESS,
    "mistral": _LOSSLESS
    | {
        "control_symbols": ["[INST]", "[/INST]", "[control_5]"],
        "user_defined_symbols": ["[DOC]", "[DOC]1"],
    },
    "gemma": _LOSSLESS
    | {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3}
    | {"bos_piece": "<bos>", "eos_piece": "<eos>", "add_dummy_prefix": False}
    | {"user_defined_symbols": ["<mask>", "<start_of_turn>", "\n", "\n\n", "▁▁", "▁▁▁", "[DOC]"]},
    "bpe_nfkc": {"model_type": "bpe"},
    "unigram": _LOSSLESS | {"model_type": "unigram", "user_defined_symbols": ["[DOC]"]},
    "unigram_nfkc": {"model_type": "unigram", "bos_id": -1},
}


def _phrases() -> list[str]:
    """Enough of a few scripts that the rarest characters are left out."""
    rng = random.Random(2)
    letters = "etaoinsrhldéя中"
    words = [*WORDS, *("".join(rng.choices(letters, k=rng.randint(2, 7))) for _ in range(900))]
    return [" ".join(rng.choices(words, k=8)) for _ in range(500)]


@functools.cache
def train(name: str) -> bytes:
    """The tokenizer.model of a key of TRAINING."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*seeded_texts(120, seed=1, extras=["x"]), *_phrases()]),
        model_writer=model,
        vocab_size=SIZE,
        character_coverage=0.98,
        num_threads=1,
        minloglevel=2,
        **TRAINING[name],
    )
    return model.getvalue()


def saved_token(content: str, *flags: str) -> Json:
    names = ["special", "normalized", "single_word", "lstrip", "rstrip"]
    return {"content": content} | {name: name in flags for name in names}


def write_folder(folder: Path, model: bytes, **json_files: Json) -> Path:
    """Writes each of `json_files` as <its name>.json, and returns the tokenizer.model."""
    for name, content in json_files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "tokenizer.model").write_bytes(model)
    return folder / "tokenizer.model"
