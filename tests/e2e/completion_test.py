"""`lockstep completion`, in the real shells."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess

import pytest

from tests.support.cluster import HANG_GUARD
from tests.support.commands import output_of
from tests.support.lifecycle import run


def offers_of_bash(script, line):
    words = re.findall(r"=|[^ =]+", line) + [""] * line.endswith(" ")
    ask = f"COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}; _lockstep"
    return output_of("bash", "-c", f'. {script}; {ask}; printf "%s\\n" "${{COMPREPLY[@]}}"')


def offers_of_fish(script, line):
    ask = f"source {script}; complete --do-complete {shlex.quote(line)}"
    offers = output_of("fish", "--no-config", "-c", ask, env=os.environ | {"HOME": "."})
    return re.sub(r"\t.*", "", offers)  # A description follows each.


def offers_of_zsh(script, line):
    """It completes only on a terminal, so this is the screen after a Tab."""
    try:
        keyboard, terminal = pty.openpty()
    except OSError as error:
        pytest.skip(f"there is no pseudo-terminal: {error}")
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    environment = os.environ | {"TERM": "dumb"}
    with subprocess.Popen(
        ["zsh", "-fi"], env=environment, start_new_session=True, **streams
    ) as zsh:

        def type_until(keys, marker):
            os.write(keyboard, keys.encode())
            screen = b""
            while marker not in screen and select.select([keyboard], [], [], HANG_GUARD)[0]:
                screen += os.read(keyboard, 1 << 16)
            return screen.decode()

        setup = f"fpath=({script.parent} $fpath); autoload compinit; compinit -u -D"
        type_until(f"{setup}; bindkey -e; unsetopt list_ambiguous; PS1=REA''DY\n", b"READY")
        # After the Tab, the line is made into a command that prints a mark.
        screen = type_until(f"{line}\t\x01print DO''NE \n", b"DONE")
        zsh.kill()
    os.close(keyboard)
    os.close(terminal)
    return screen


SHELLS = {"bash": offers_of_bash, "fish": offers_of_fish, "zsh": offers_of_zsh}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_flags_and_values(shell, tmp_path, monkeypatch):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my-model").mkdir()
    (tmp_path / "my.yaml").touch()
    script = tmp_path / "_lockstep"
    script.write_text(run("completion", shell).stdout)
    for line, wanted, unwanted in [
        ("lockstep ", ["serve", "doctor"], ["--tp"]),
        ("lockstep serve --r", ["--replicas", "--random-weights"], ["--rank"]),
        ("lockstep worker --r", ["--rank"], ["--replicas"]),
        ("lockstep serve --quantize ", ["int8", "int4"], ["cuda", "my.yaml"]),
        ("lockstep serve --device=c", ["cpu", "cuda"], ["auto"]),
        ("lockstep serve --model-root my", ["my-model"], ["my.yaml"]),
        ("lockstep serve --config my", ["my.yaml"], []),
        ("lockstep completion ", ["zsh", "fish"], ["serve"]),
    ]:
        offers = set(re.split(r"[\s=/]+", SHELLS[shell](script, line)))
        assert offers >= set(wanted), line
        assert offers.isdisjoint(unwanted), line
