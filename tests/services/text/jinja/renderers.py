"""Lockstep's chat templates and transformers' own, behind one interface."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from tests.support import paths

Files = dict[str, str]
Variables = dict[str, Any]

ONE_MESSAGE = [{"role": "user", "content": "Hi"}]
CONFIG = {"tokenizer_config.json": json.dumps({"bos_token": "<s>", "eos_token": "</s>"})}


@dataclass(frozen=True)
class Outcome:
    """A render's text, or else its error."""

    text: str | None = None
    error: str = ""
    code: str = ""


class Lockstep:
    """A running render_chat tool."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    @staticmethod
    def start() -> subprocess.Popen[str]:
        return subprocess.Popen(
            [paths.TEST_TOOLS / "render_chat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def render_files(self, files: Files, variables: Variables, as_request: bool = False) -> Outcome:
        assert self._process.stdin and self._process.stdout
        request = {
            "files": files,
            "variables": {"messages": ONE_MESSAGE, **variables},
            "as_request": as_request,
        }
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, f"render_chat ended with status {self._process.wait()}"
        return Outcome(**json.loads(answer))

    def render(self, source: str, variables: Variables | None = None) -> Outcome:
        return self.render_files({**CONFIG, "chat_template.jinja": source}, variables or {})


class Transformers:
    """The reference: a tokenizer that transformers loads from `files`, saved in `folder`."""

    def __init__(self, folder: Path, files: Files) -> None:
        Tokenizer(models.BPE()).save(str(folder / "tokenizer.json"))
        for name, text in files.items():
            (folder / name).write_bytes(text.encode())
        self._tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)

    def render(self, source: str | None, variables: Variables | None = None) -> Outcome:
        """Renders `source`, or with None the template of the files."""
        others = dict(variables or {})
        messages = others.pop("messages", ONE_MESSAGE)
        try:
            text = self._tokenizer.apply_chat_template(
                messages, chat_template=source, tokenize=False, **others
            )
        except Exception as error:  # A template can raise any of Python's errors.
            return Outcome(error=str(error), code=type(error).__name__)
        return Outcome(text=str(text))
