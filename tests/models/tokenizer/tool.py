"""Drives Lockstep's tokenizer through tokenizer_tool."""

import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from tests.support.paths import TEST_TOOLS


class TokenizerError(Exception):
    """The tokenizer returned an error status."""


def _text(word: str) -> str:
    # Strict, so every text that a test sees was valid UTF-8.
    return bytes.fromhex(word[1:]).decode()


def _numbers(numbers: Sequence[int]) -> str:
    return " ".join(map(str, numbers))


class Tool:
    def __init__(self, file: Path, *tokenizer_class: str) -> None:
        self._command: list[Path | str] = [TEST_TOOLS / "tokenizer_tool", file, *tokenizer_class]

    def ask(self, requests: Iterable[str]) -> list[list[str]]:
        lines = "".join(f"{request}\n" for request in requests).encode()
        run = subprocess.run(self._command, input=lines, capture_output=True, timeout=120)
        if run.returncode == 1:
            raise TokenizerError(run.stderr.decode(errors="replace"))
        run.check_returncode()
        return [line.split() for line in run.stdout.decode().splitlines()]

    def encode(self, texts: Iterable[str], add_special: bool = True) -> list[list[int]]:
        answers = self.ask(f"encode {add_special:d} x{text.encode().hex()}" for text in texts)
        return [list(map(int, answer)) for answer in answers]

    def decode(self, sequences: Iterable[Sequence[int]], skip_special: bool) -> list[str]:
        answers = self.ask(f"decode {skip_special:d} {_numbers(ids)}" for ids in sequences)
        return [_text(word) for (word,) in answers]

    def stream(self, sequences: Iterable[tuple[Sequence[int], Sequence[int]]]) -> list[list[str]]:
        """For each (prompt, output): a piece for every id of the output, then the flush."""
        answers = self.ask(
            f"stream {len(prompt)} {_numbers([*prompt, *output])}" for prompt, output in sequences
        )
        return [list(map(_text, answer)) for answer in answers]

    def find(self, tokens: Iterable[str]) -> list[int | None]:
        answers = self.ask(f"find 0 x{token.encode().hex()}" for token in tokens)
        return [int(answer[0]) if answer else None for answer in answers]

    def token_bytes(self, sequences: Iterable[Sequence[int]]) -> list[list[bytes]]:
        answers = self.ask(f"bytes 0 {_numbers(ids)}" for ids in sequences)
        return [[bytes.fromhex(word[1:]) for word in answer] for answer in answers]

    def vocab_size(self) -> int:
        return int(self.ask(["size 0"])[0][0])
