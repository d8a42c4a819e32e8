"""Fixtures that several files of end-to-end tests share."""

import signal

import pytest

from tests.support import cluster
from tests.support.lifecycle import PROMPT, TINY, answer, write_config
from tests.support.protos import text_model_pb2


@pytest.fixture(scope="session")
def endless_config(tmp_path_factory):
    """With random weights, its answers outlast any test."""
    return write_config(tmp_path_factory.mktemp("endless"))


@pytest.fixture(scope="session")
def slow_config(tmp_path_factory):
    """With random weights, it takes seconds to load."""
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24}
    return write_config(tmp_path_factory.mktemp("slow"), num_attention_heads=16, **sizes)


@pytest.fixture(scope="session")
def frozen_worker():
    """A router whose worker froze as the tests began: its pings take 30 s to give up."""
    with cluster.worker_group(TINY, 1) as group, cluster.router([group.address]) as server:
        expected = answer(server)
        group.ranks[0].popen.send_signal(signal.SIGSTOP)
        request = text_model_pb2.GenerateRequest(prompt_ids=PROMPT)
        yield server, group.ranks[0], server.text_model.Generate(request), expected


@pytest.fixture(scope="session", autouse=True)
def freeze_early(request):
    """Lets those 30 s pass while other tests run."""
    if any("frozen_worker" in item.fixturenames for item in request.session.items):
        request.getfixturevalue("frozen_worker")
