"""A thousand streams at once. tests/bench/streams.py measures the router's memory."""

import pytest

from tests.support.cluster import serve
from tests.support.crowd import PATIENCE, open_grpc_stream, open_http_stream, run_together
from tests.support.text_models import tiny_text_model

STREAMS = 1000


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = tiny_text_model(tmp_path_factory.mktemp("model"))
    with serve(model, "--threads", 1, *PATIENCE) as server:
        yield server


@pytest.fixture(scope="module")
def solo(server):
    texts = [open_grpc_stream(server, number)() for number in range(STREAMS)]
    assert len(set(texts)) > STREAMS * 0.9
    return texts


@pytest.mark.parametrize("opener", [open_grpc_stream, open_http_stream])
def test_each_stream_gives_its_solo_output(server, solo, opener):
    assert run_together(server, opener, STREAMS) == solo
