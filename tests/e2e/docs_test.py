"""Runs the examples of the API pages as they are written, but for the ports."""

import os
import re
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.support.cluster import HANG_GUARD, serve
from tests.support.paths import LOCKSTEP, ROOT
from tests.support.text_models import DEFAULT_MODEL, default_model

INTERPRETERS = {"sh": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def examples(page):
    text = (ROOT / "docs" / page).read_text()
    blocks = list(re.finditer(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert blocks, f"{page} has no examples"
    for block in blocks:
        line = text.count("\n", 0, block.start()) + 1
        yield pytest.param(*block.groups(), id=f"{page}:{line}")


@pytest.fixture(scope="module")
def server():
    with serve(default_model(), "--model-name", DEFAULT_MODEL) as server:
        yield server


@pytest.mark.parametrize(("language", "code"), [*examples("api.md"), *examples("http.md")])
def test_an_example_runs(server, language, code):
    if "grpcurl" in code and not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not installed")
    code = code.replace("127.0.0.1:50051", server.address)
    code = code.replace("127.0.0.1:8000", urlsplit(server.http_url).netloc)
    path = f"{LOCKSTEP.parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [*INTERPRETERS[language], code],
        env=os.environ | {"PATH": path, "no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=HANG_GUARD,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
    assert not re.search(r'^\{\s*"error"', done.stdout, re.MULTILINE)  # curl exits with 0 on these.
