"""For tests of how processes run, fail and end."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psutil

from tests.support.cluster import HANG_GUARD, Process, start_serve
from tests.support.paths import LOCKSTEP


def is_gone(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def failure(process: Process) -> str:
    """The last line of a process that must fail, and with no other error before it."""
    assert process.wait() == 1
    assert [line for line in process.lines if " error " in line] == process.lines[-1:]
    return process.lines[-1]


def assert_quiet_exit(process: Process) -> None:
    assert process.wait() == 0
    noise = [line for line in process.lines if " info " not in line]
    assert [line for line in noise if "has no tokenizer.json" not in line] == []


def run(*words: object, **how: Any) -> subprocess.CompletedProcess[str]:
    """`lockstep`, to its end. `how` goes to subprocess.run()."""
    command = [str(word) for word in (LOCKSTEP, *words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=HANG_GUARD, **how)


def peak_bytes(pid: int) -> int:
    """The most resident memory that a process has had, shared libraries included."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(kilobytes)


def assert_refused(folder: Path, *fragments: str, flags: Iterable[object] = ("--tp", 2)) -> None:
    """`serve` must end with `fragments` in its last line, and say the last of them only once."""
    with start_serve(folder, *flags) as process:
        assert process.wait() == 1
    for fragment in fragments:
        assert fragment in process.lines[-1], (fragment, process.lines[-1])
    assert process.log.count(fragments[-1]) == 1
