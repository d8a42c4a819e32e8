"""Installs the Python package with pip, from copies of the source, into fresh environments."""

import os
import re
import shutil
import sys
import zipfile

import pytest

from tests.support.commands import output_of
from tests.support.manual import examples
from tests.support.paths import ROOT

pytestmark = pytest.mark.timeout(1200)
NO_CUDA = "--config-settings=cmake.define.LOCKSTEP_CUDA=OFF"


@pytest.fixture
def source(tmp_path):
    listing = output_of(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    for name in filter(lambda name: (ROOT / name).is_file(), listing.split("\0")):
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"


@pytest.fixture
def python(tmp_path):
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")

    def run(*words, **environment):
        program = tmp_path / "venv/bin/python"
        return output_of(program, *words, cwd=tmp_path, env=os.environ | environment)

    return run


def test_a_wheel_runs_the_manuals_examples(source, python, tmp_path):
    python("-m", "pip", "wheel", "--no-deps", source)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("lockstep-*.whl")
    files = zipfile.ZipFile(wheel).namelist()
    assert {"lockstep/py.typed", "lockstep/ops/_operators.pyi"} <= set(files)
    assert all(name.startswith("lockstep") for name in files)
    python("-m", "pip", "install", wheel, "numpy")
    for example in examples("python.md", "python"):
        if "import ops" in example.code and "torch" not in example.code:
            assert python("-c", example.code)


def test_the_manuals_new_operator_is_there_after_an_install_from_git(source, python):
    for example in examples("operators.md", "cpp"):
        if path := re.match(r"// (ops/\S+)\n", example.code):
            (source / path[1]).write_text(example.code)
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for words in (["init"], ["add", "."], ["commit", "--message", "Add Clamp"]):
        output_of(*git, *words)
    python("-m", "pip", "install", NO_CUDA, f"git+{source.as_uri()}", "numpy")
    (use,) = [e for e in examples("operators.md", "python") if "ops.clamp(" in e.code]
    assert python("-c", use.code) == "[[-1.   0.5  1. ]] [0]\n"


def test_the_client_alone_needs_no_compiler(source, python, tmp_path):
    no_compiler = {"LOCKSTEP_CLIENT_ONLY": "1", "CC": "false", "CXX": "false"}
    python("-m", "pip", "wheel", "--no-deps", source, **no_compiler)
    (wheel,) = tmp_path.glob("lockstep-*-py3-none-any.whl")
    python("-m", "pip", "install", wheel)
    python("-c", "import lockstep.v1.backend_pb2_grpc; lockstep.TextModel().close()")
    with pytest.raises(AssertionError, match="this lockstep has only the client"):
        python("-c", "import lockstep.ops")
