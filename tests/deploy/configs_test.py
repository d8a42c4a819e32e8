"""The example configurations serve, with a tiny model and on loopback.

scrape_test.py runs cluster.yaml.
"""

import os

from tests.deploy.files import DEPLOY
from tests.support.cluster import ANY_PORT, Process, router, serve
from tests.support.http_clients import post
from tests.support.text_models import tiny_text_model


def tokens_served(server):
    reply = post(server, "/v1/completions", {"prompt": "Hello", "max_tokens": 4})
    return reply.json()["usage"]["completion_tokens"]


def test_one_machine(tmp_path):
    model = tiny_text_model(tmp_path, max_position_embeddings=8192)
    with serve(model, "--config", DEPLOY / "config/serve.yaml") as server:
        assert tokens_served(server) == 4
        assert len(server.process.workers()) == 2


def test_two_hosts(tmp_path):
    env = os.environ | {"LOCKSTEP_CLUSTER_TOKEN": "0123456789abcdef" * 4}
    config = ["--config", DEPLOY / "config/two-hosts.yaml"]
    worker = ["worker", *config, "--model", tiny_text_model(tmp_path), "--http", ANY_PORT]
    with (
        Process(*worker, "--rank", 0, "--listen", ANY_PORT, env=env) as first,
        Process(*worker, "--rank", 2, "--leader", first.address(), env=env),
        router([first.address()], *config, env=env) as server,
    ):
        assert tokens_served(server) == 4
