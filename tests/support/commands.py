"""Runs other programs than Lockstep."""

import subprocess
from typing import Any


def output_of(*words: object, **how: Any) -> str:
    """The standard output of a command that must succeed. `how` goes to subprocess.run()."""
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **how)
    assert done.returncode == 0, (
        f"{words} exited with {done.returncode}\n{done.stdout}{done.stderr}"
    )
    return str(done.stdout)
