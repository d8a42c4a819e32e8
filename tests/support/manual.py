"""The examples in docs/."""

import re
from dataclasses import dataclass

from tests.support.paths import ROOT


@dataclass(frozen=True)
class Example:
    language: str
    code: str
    where: str  # Such as "api.md:12".


def examples(page: str, *languages: str) -> list[Example]:
    text = (ROOT / "docs" / page).read_text()
    found = [
        Example(block[1], block[2], f"{page}:{len(text[: block.start()].splitlines()) + 1}")
        for block in re.finditer(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        if block[1] in languages
    ]
    assert found, f"{page} has no examples in {languages}"
    return found
