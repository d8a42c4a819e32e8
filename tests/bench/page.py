"""The sections of a Markdown page that the benchmark writes. Comments mark where each lies."""

from pathlib import Path

from tests.bench.measurements import BenchError


def around_section(page: Path, name: str) -> tuple[str, str]:
    """The text up to the section and the text after it, both with their marks."""
    text = page.read_text()
    start, end = f"<!-- bench: {name} -->\n", f"<!-- end of bench: {name} -->"
    if text.count(start) != 1 or text.count(end) != 1 or text.index(end) < text.index(start):
        raise BenchError(f"{page} needs one line {start.strip()}, and after it one line {end}")
    return text[: text.index(start) + len(start)], text[text.index(end) :]


def replace_section(page: Path, name: str, content: str) -> None:
    before, after = around_section(page, name)
    page.write_text(f"{before}\n{content.strip()}\n\n{after}")
