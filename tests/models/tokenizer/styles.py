"""Tokenizers built like those of the model families, and trained on the spot."""

import functools
import json
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from tests.models.tokenizer.texts import seeded_texts

Json = dict[str, Any]


def step(kind: str, **fields: Any) -> Json:
    return {"type": kind, **fields}


def replace(old: str, new: str, kind: str = "String") -> Json:
    return step("Replace", pattern={kind: old}, content=new)


def split(
    pattern: str, behavior: str = "Isolated", invert: bool = False, kind: str = "Regex"
) -> Json:
    return step("Split", pattern={kind: pattern}, behavior=behavior, invert=invert)


def byte_level(prefix: bool = False, regex: bool = False) -> Json:
    return step("ByteLevel", add_prefix_space=prefix, trim_offsets=False, use_regex=regex)


def metaspace(scheme: str, splits: bool) -> Json:
    return step("Metaspace", replacement="▁", prepend_scheme=scheme, split=splits)


def strip(content: str, start: int, stop: int) -> Json:
    return step("Strip", content=content, start=start, stop=stop)


def normalizers(*steps: Json) -> Json:
    return step("Sequence", normalizers=list(steps))


def pretokenizers(*steps: Json) -> Json:
    return step("Sequence", pretokenizers=list(steps))


def decoders(*steps: Json) -> Json:
    return step("Sequence", decoders=list(steps))


def template(*items: str) -> Json:
    """Puts special tokens round the text, which is "A"."""
    single = [
        {"Sequence" if item == "A" else "SpecialToken": {"id": item, "type_id": 0}}
        for item in items
    ]
    pair = [{"Sequence": {"id": name, "type_id": 0}} for name in "AB"]
    tokens = {name: {"id": name, "ids": [i], "tokens": [name]} for i, name in enumerate(SPECIAL)}
    return step("TemplateProcessing", single=single, pair=pair, special_tokens=tokens)


SPECIAL = ["<unk>", "<s>", "</s>"]
# Each with the flags that it sets.
ADDED = {
    "<|im_start|>": ["special"],
    "<|im_start|>user": [],
    "<|end|>": ["special", "rstrip"],
    "<｜tool▁call｜>": [],
    "<mask>": ["special", "lstrip"],
    "[both]": ["lstrip", "rstrip"],
    "<think>": ["normalized"],
    "Café au": ["normalized"],
    "one": ["single_word"],
    "\n\n\n": [],
}
EXTRAS = [*SPECIAL, *ADDED, "<|endoftext|>", "<|im_end|>"]
FLAGS = ["special", "normalized", "single_word", "lstrip", "rstrip"]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def words(number: str) -> str:
    letters, others = r"[^\r\n\p{L}\p{N}]?\p{L}+", r" ?[^\s\p{L}\p{N}]+[\r\n]*"
    return "|".join([CONTRACTIONS, letters, number, others, BLANKS])


UNSPACE = [replace("▁", " "), step("ByteFallback"), step("Fuse")]
FALLBACK = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}

STYLES: dict[str, Json] = {
    "qwen": {
        "normalizer": step("NFC"),
        "pre_tokenizer": pretokenizers(split(words(r"\p{N}")), byte_level()),
        "post_processor": byte_level(),
        "decoder": byte_level(),
    },
    "llama3": {
        "pre_tokenizer": pretokenizers(split(words(r"\p{N}{1,3}")), byte_level()),
        "model": {"ignore_merges": True},
        "post_processor": step("Sequence", processors=[byte_level(), template("<s>", "A")]),
        "decoder": byte_level(),
    },
    "deepseek": {
        "normalizer": normalizers(),
        "pre_tokenizer": pretokenizers(
            split(r"\p{N}{1,3}"),
            split("[一-龥\u3040-ゟ゠-ヿ]+"),
            split(
                r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"
                r"| ?[\p{P}\p{S}]+[\r\n]*|" + BLANKS
            ),
            byte_level(),
        ),
        "decoder": byte_level(),
    },
    "llama2": {
        "normalizer": normalizers(step("Prepend", prepend="▁"), replace(" ", "▁")),
        "model": FALLBACK,
        "post_processor": template("<s>", "A"),
        "decoder": decoders(*UNSPACE, strip(" ", 1, 0)),
    },
    "mistral": {
        "pre_tokenizer": metaspace("first", splits=False),
        "model": FALLBACK,
        "post_processor": template("<s>", "A", "</s>"),
        "decoder": decoders(*UNSPACE, strip(" ", 1, 0)),
    },
    "metaspace": {
        "normalizer": step("NFKC"),
        "pre_tokenizer": metaspace("always", splits=True),
        "model": {"unk_token": "<unk>", "fuse_unk": True},
        "decoder": metaspace("always", splits=True),
    },
    "gemma": {
        "normalizer": replace(" ", "▁"),
        "pre_tokenizer": split(" ", "MergedWithPrevious", kind="String"),
        "model": FALLBACK,
        "post_processor": template("<s>", "A"),
        "decoder": decoders(*UNSPACE),
    },
}


@functools.cache
def _trained(name: str) -> str:
    style = STYLES[name]
    blank = json.loads(Tokenizer(models.BPE()).to_str())
    stages = {stage: style.get(stage) for stage in ("normalizer", "pre_tokenizer")}
    tokenizer = Tokenizer.from_str(json.dumps(blank | stages))
    is_byte_level = style["decoder"]["type"] == "ByteLevel"
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(
        vocab_size=2000,
        special_tokens=SPECIAL + (byte_tokens if style.get("model") is FALLBACK else []),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if is_byte_level else [],
        limit_alphabet=400,
        show_progress=False,
    )
    tokenizer.train_from_iterator(seeded_texts(1000, seed=1, extras=["x"]), trainer)
    return str(tokenizer.to_str())


def added_tokens(vocab: dict[str, int]) -> list[Json]:
    wanted = {name: ["special"] for name in SPECIAL} | ADDED
    fresh = iter(range(len(vocab), len(vocab) + len(wanted)))
    return [
        {"id": vocab[content] if content in vocab else next(fresh), "content": content}
        | {flag: flag in flags for flag in FLAGS}
        for content, flags in wanted.items()
    ]


def build(name: str, **changes: Any) -> Json:
    """Returns the tokenizer.json of a style, with `changes` to its stages or its model."""
    file: Json = json.loads(_trained(name))
    style = STYLES[name]
    model = file["model"] | style.get("model", {}) | changes.get("model", {})
    if model["ignore_merges"]:
        # Leaves tokens that no merge makes, or the option would change nothing.
        model["merges"] = model["merges"][:-300]
    return (
        file | style | {"added_tokens": added_tokens(model["vocab"])} | changes | {"model": model}
    )
