"""Runs a bundle's `check` for a test."""

import os
import subprocess
from pathlib import Path


def run_check(folder: Path, *parts: str, **variables: str) -> tuple[int, dict[str, list[str]]]:
    """The exit status, and the table's cells by their row's first."""
    env = {"PATH": os.environ["PATH"], "PYTHON": "false"} | variables
    result = subprocess.run(
        [str(folder / "check"), *parts], cwd="/", env=env, stdout=subprocess.PIPE, text=True
    )
    print(result.stdout)
    assert (Path(env.get("WORK", folder)) / "logs" / "table.md").read_text() == result.stdout
    lines = [line for line in result.stdout.splitlines() if line.startswith("| ")]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[1:]]
    return result.returncode, {row[0]: row[1:] for row in rows}
