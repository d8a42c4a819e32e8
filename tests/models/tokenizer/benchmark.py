"""Prints the figures in docs/tokenizers.md: python -m tests.models.tokenizer.benchmark"""

import functools
import json
import os
import random
import string
import tempfile
import time
import timeit
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from tests.models.tokenizer import styles
from tests.models.tokenizer.texts import seeded_texts
from tests.models.tokenizer.tool import Tool
from tests.support.text_models import DEFAULT_MODEL

REPEATS = 3


def our_seconds(path: Path, text: str) -> list[float]:
    """The best times to load, encode and decode."""
    runs = [Tool(path).ask([f"time 0 x{text.encode().hex()}"])[0] for _ in range(REPEATS)]
    return [min(map(float, column)) for column in zip(*runs, strict=True)]


def large_file() -> styles.Json:
    """As many tokens and merges as Qwen's tokenizer has."""
    file = styles.build("qwen", added_tokens=[])
    vocab, merges = file["model"]["vocab"], file["model"]["merges"]
    parts = list(vocab)
    rng = random.Random(0)
    while len(vocab) < 151_000:
        left, right = rng.choices(parts, k=2)
        if left + right not in vocab:
            vocab[left + right] = len(vocab)
            merges.append([left, right])
    return file


def compare(name: str, path: Path) -> None:
    start = time.perf_counter()
    reference = Tokenizer.from_file(str(path))
    their_load = time.perf_counter() - start
    load = our_seconds(path, "")[0]
    size = path.stat().st_size / 1e6
    print(f"{name}, {size:.1f} MB: loads in {load:.3f} s; tokenizers {their_load:.3f} s")
    sources = sorted(Path(os.__file__).parent.glob("*.py"))
    corpora = {
        "Python source": "".join(source.read_text() for source in sources)[:500_000],
        "many scripts": "".join(seeded_texts(10_000, seed=0, extras=["x"])),
    }
    for corpus, text in corpora.items():
        megabytes = len(text.encode()) / 1e6
        _, encode, decode = our_seconds(path, text)
        their_call = functools.partial(reference.encode_batch_fast, [text])
        theirs = min(timeit.repeat(their_call, number=1, repeat=REPEATS))
        print(
            f"  {corpus}: encodes {megabytes / encode:.1f} MB/s; tokenizers "
            f"{megabytes / theirs:.1f}; decodes {megabytes / decode:.1f} MB/s"
        )


def scaling(path: Path) -> None:
    letters = "".join(random.Random(0).choices(string.ascii_lowercase, k=200_000))
    runs = {repr(unit): unit * 200_000 for unit in "a \n7"} | {"random letters": letters}
    for name, text in runs.items():
        short, long = (our_seconds(path, text * times)[1] for times in (1, 10))
        print(f"  {name}: 200,000 in {short:.3f} s; ten times that costs {long / short:.1f}x")


def main() -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    smol = Path(hf_hub_download(DEFAULT_MODEL, "tokenizer.json"))
    compare("SmolLM2", smol)
    scaling(smol)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tokenizer.json"
        for name, file in {
            "Qwen style": large_file(),
            "Llama 2 style": styles.build("llama2"),
        }.items():
            path.write_text(json.dumps(file, indent=2, ensure_ascii=False))
            compare(name, path)
            scaling(path)


if __name__ == "__main__":
    main()
