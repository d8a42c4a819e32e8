"""What the benchmark times, and the helpers that every contender shares."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep" / "bench"
PREFILL_TOKENS = 512
DECODE_TOKENS = 64


class BenchError(Exception):
    """Something could not be installed, run or trusted."""

    def summary(self) -> str:
        """The last line, where programs put the cause, without this machine's folders."""
        last = str(self).strip().rpartition("\n")[2]
        return re.sub(r"(?<![\w/:])/\S*/", "", last)[:200]


@dataclass(frozen=True)
class Speed:
    """Tokens a second."""

    prefill: float
    decode: float


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def processor() -> str:
    """Its name. A virtual machine's is vague, so the family and model numbers follow."""
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = facts.get("model name", os.uname().machine)
    numbers = [f"{key} {facts[key]}" for key in ("cpu family", "model", "CPU part") if key in facts]
    return f"{name} ({', '.join(numbers)})".replace("cpu ", "")


def run(*command: object) -> subprocess.CompletedProcess[str]:
    """Runs a program quietly, and shows its output only if it fails."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(
            words, capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise BenchError(f"{words[0]} cannot be run: {error.strerror}") from error
    if result.returncode != 0:
        raise BenchError(f"{' '.join(words)} failed:\n{result.stdout}{result.stderr}")
    return result


def run_for_json(*command: object) -> Any:
    return json.loads(run(*command).stdout)
