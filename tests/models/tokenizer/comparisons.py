"""Holds what Lockstep's tokenizer gives against a `tokenizers.Tokenizer`."""

import itertools
import random
import re
from collections.abc import Iterable
from typing import Any

from tests.models.tokenizer.tool import Tool

BYTE_TOKEN = re.compile("<0x[0-9A-F]{2}>")


def assert_same(inputs: Iterable[object], ours: Iterable[object], theirs: Iterable[object]) -> None:
    for given, actual, expected in zip(inputs, ours, theirs, strict=True):
        assert actual == expected, f"{given!a} gives {actual!a}, not {expected!a}"


def reference_decode(reference: Any, ids: list[int], skip_special: bool) -> Any:
    """`tokenizers`, but for its one difference: a broken run of byte tokens keeps what is whole."""
    ids = [i for i in ids if i >= 0]
    if "ByteFallback" not in str(reference.decoder):
        return reference.decode(ids, skip_special_tokens=skip_special)
    bare = reference.decoder
    reference.decoder = None
    spelled = [reference.decode([i], skip_special_tokens=skip_special) for i in ids]
    reference.decoder = bare
    tokens: list[str] = []
    for are_bytes, run in itertools.groupby(
        filter(None, spelled), lambda token: bool(BYTE_TOKEN.fullmatch(token))
    ):
        if are_bytes:
            text = bytes(int(token[3:5], 16) for token in run).decode(errors="surrogateescape")
            run = (f"<0x{b:02X}>" for b in re.sub("[\udc80-\udcff]", "\ufffd", text).encode())
        tokens.extend(run)
    return bare.decode(tokens)


def random_ids(reference: Any, count: int) -> list[list[int]]:
    """Mostly low ids, where the single bytes are; some added ones, and some of no token."""
    rng = random.Random(7)
    size = reference.get_vocab_size()
    ranges = [(0, 300), (0, 300), (0, size), (0, size), (size - 15, size + 3), (-2, 3)]
    return [
        [rng.randrange(*rng.choice(ranges)) for _ in range(rng.randrange(12))] for _ in range(count)
    ]


def assert_decodes_alike(tool: Tool, reference: Any, sequences: list[list[int]]) -> None:
    for skip_special in (False, True):
        expected = [reference_decode(reference, ids, skip_special) for ids in sequences]
        assert_same(sequences, tool.decode(sequences, skip_special), expected)
    streams = tool.stream(([], ids) for ids in sequences)
    assert_same(sequences, ["".join(pieces) for pieces in streams], expected)
