"""Runs the examples of the API pages as they are written, but for the ports."""

import os
import re
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.support.cluster import HANG_GUARD, serve
from tests.support.manual import examples
from tests.support.paths import BUILD, LOCKSTEP
from tests.support.text_models import DEFAULT_MODEL, default_model

INTERPRETERS = {"sh": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
EXAMPLES = [
    *examples("api.md", "sh", "python"),
    *examples("http.md", "sh", "python"),
    *(example for example in examples("python.md", "python") if "import ops" not in example.code),
]


@pytest.fixture(scope="module")
def server():
    with serve(default_model(), "--model-name", DEFAULT_MODEL) as server:
        yield server


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.where)
def test_an_example_runs(server, example):
    code = example.code
    if "grpcurl" in code and not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not installed")
    code = code.replace("127.0.0.1:50051", server.address)
    code = code.replace("127.0.0.1:8000", urlsplit(server.http_url).netloc)
    path = f"{LOCKSTEP.parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [*INTERPRETERS[example.language], code],
        env=os.environ
        | {"PATH": path, "PYTHONPATH": str(BUILD / "python"), "no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=HANG_GUARD,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
    assert not re.search(r'^\{\s*"error"', done.stdout, re.MULTILINE)  # curl exits with 0 on these.
