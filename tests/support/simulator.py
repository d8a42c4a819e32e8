"""Marks the tests that run on the simulated GPU."""

import pytest

from tests.support.paths import SIMULATED

needs_simulator = pytest.mark.skipif(not SIMULATED.exists(), reason="this build has no CUDA")
