"""Help, and the errors of a bad command line."""

import re
import shlex

import pytest

from tests.support.commands import output_of
from tests.support.lifecycle import run
from tests.support.paths import ROOT, SIMULATED


@pytest.mark.parametrize(
    ("command", "own", "foreign"),
    [
        ("serve", "--replicas", "--rank"),
        ("router", "--workers", "--threads"),
        ("worker", "--leader", "--grpc"),
        ("generate", "--max-tokens", "--system"),
        ("chat", "--system", "--tp"),
        ("models", "--log-level", "--model"),
    ],
)
def test_help_lists_only_a_commands_own_flags(command, own, foreign):
    assert f"\n  {command} " in run("--help").stdout
    result = run(command, "--help")
    assert result.returncode == 0
    assert f"\n  {own} " in result.stdout
    assert f"\n  {foreign} " not in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_version():
    first, commit, features = run("--version").stdout.splitlines()
    assert re.fullmatch(r"lockstep \d+\.\d+\.\d+", first)
    if (ROOT / ".git").exists():
        built = commit.removeprefix("commit: ").removesuffix("-dirty")
        assert output_of("git", "-C", ROOT, "cat-file", "-t", built) == "commit\n"
    assert features.startswith("features: cpu ")
    assert (" cuda-" in features) == SIMULATED.exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("serv", 2, '"serv" is not a command'),
        ("completion tcsh", 1, 'bash, zsh and fish, not "tcsh"'),
        ("serve", 2, "needs --model"),
        ("serve m", 2, 'takes only flags, not "m"'),
        ("serve --model", 2, "--model needs a value"),
        ("serve --model --tp 2", 2, "--model needs a value"),
        ("serve --model m --api-key k", 2, "has no flag --api-key"),
        ("worker --model m --grpc off", 2, "has no flag --grpc"),
        ("generate --thinking on a", 2, "has no flag --thinking"),
        ("chat --thinking maybe", 1, "one of on, off"),
        ("generate --thoughts capture a", 1, "one of show, hide"),
        ("generate --model m --tls a", 1, "--tls is for a server"),
        ("serve --model m --rank=1", 2, "has no flag --rank"),
        ("serve --model m --tp two", 2, '--tp takes N, not "two"'),
        ("serve --model m '--a\nb'", 2, r"has no flag --a\x0ab"),
        ("serve --model m --tp 0", 1, "--tp is 0"),
        ("serve --model m --replicas -1", 1, "--replicas is -1"),
        ("serve --model m --max_running -1", 1, "--max-running is -1"),
        ("serve --model m --numerics loose", 1, "one of exact, fast"),
        ("serve --model m --gpus 0,x", 1, "such as 2,3"),
        ("serve --model m --gpus 0,1,2 --tp 2 --replicas 2", 1, "one for each rank: 4"),
        ("serve --model m --gpus 0 --device cpu", 1, "is for GPUs"),
        ("serve --model m --gpu-memory-utilization 90", 1, "at most 1"),
        ("serve --model m --device tpu", 1, "one of auto, cpu, cuda"),
        ("serve --model m --log-level loud", 1, "--log-level"),
        ("serve --model m --step-timeout nan", 1, "--step-timeout is nan"),
        ("serve --model m --stream-interval 1", 1, "it must be from 0 to 0.1 seconds"),
        ("serve --model m --grpc 127.0.0.1", 1, "expected HOST:PORT"),
        ("serve --model m --grpc 127.0.0.1:0 --http 127.0.0.1", 1, "HOST:PORT"),
        ("serve --model m --model n --max-models 1", 1, "--max-models is 1"),
        ("serve --model m --model n --model-name a", 1, "for each --model"),
        ("serve --model m --max-models 0", 1, "--max-models is 0"),
        ("serve --model m --model-root absent", 1, '--model-root "absent": No such'),
        ("serve --model m --model-root=", 1, "--model-root"),
        ("serve --model m --max-request-bytes 0", 1, "--max-request-bytes is 0"),
        ("serve --model m --max-json-depth 257", 1, "at most 256"),
        ("serve --model m --max-prompts 0", 1, "--max-prompts is 0"),
        ("serve --model m --max-choices 0", 1, "--max-choices is 0"),
        ("serve --model m --max-stop-strings -1", 1, "--max-stop-strings is -1"),
        ("serve --model m --max-stop-string-bytes 0", 1, "--max-stop-string-bytes is 0"),
        ("serve --model m --max-bulk-bytes -1", 1, "--max-bulk-bytes is -1"),
        ("serve --model m --max-open-requests 0", 1, "--max-open-requests is 0"),
        ("router --workers 127.0.0.1:1 --max-connections 0", 1, "--max-connections is 0"),
        ("router --workers 127.0.0.1:1 --idle-timeout 0", 1, "--idle-timeout is 0"),
        ("router --workers 127.0.0.1:1 --header-timeout inf", 1, "--header-timeout is inf"),
        ("worker --model m", 1, "rank 0 needs --listen"),
        ("worker --model m --tp 2 --rank 1", 1, "rank 1 needs --leader"),
        ("worker --model m --tp 2 --rank 2", 1, "from 0 to 1"),
        ("worker --model m --tp 2 --rank 1 --leader localhost", 1, "not HOST:PORT"),
        ("router --workers 127.0.0.1:70000", 1, "not HOST:PORT"),
        ("router --workers 127.0.0.1:1,", 1, "not HOST:PORT"),
        ("router --workers 127.0.0.1:1,127.0.0.1:1", 1, "twice"),
        ("router", 1, "needs --workers or --workers-dns"),
        ("router --workers-dns leaders", 1, "not HOST:PORT"),
        ("router --workers-dns a:1,b:1", 1, "one NAME:PORT"),
        ("serve --model m --worker-timeout 0", 1, "--worker-timeout is 0"),
        ("serve --model m --failover-timeout -1", 1, "--failover-timeout is -1"),
        ("serve --model m --drain-timeout nan", 1, "--drain-timeout is nan"),
    ],
)
def test_a_bad_command_line_gets_one_line(words, status, message, tmp_path):
    result = run(*shlex.split(words), cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"})
    assert (result.returncode, result.stdout) == (status, "")
    (line,) = result.stderr.splitlines()
    assert message in line
