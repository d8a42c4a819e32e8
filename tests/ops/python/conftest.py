"""Loads lockstep.ops from the build, on the simulated GPU where the build has one."""

import importlib.util
import sys
from pathlib import Path

import pytest

from tests.support.paths import BUILD

for simulated in BUILD.glob("tests/python/_native.so"):
    spec = importlib.util.spec_from_file_location("lockstep.ops._native", simulated)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.smoke)
