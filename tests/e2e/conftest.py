"""Fixtures that several files of end-to-end tests share."""

import pytest

from tests.support.checkpoints import write_config


@pytest.fixture(scope="session")
def endless_config(tmp_path_factory):
    """With random weights, its answers outlast any test."""
    return write_config(tmp_path_factory.mktemp("endless"))


@pytest.fixture(scope="session")
def slow_config(tmp_path_factory):
    """With random weights, it takes seconds to load."""
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24}
    return write_config(tmp_path_factory.mktemp("slow"), num_attention_heads=16, **sizes)
