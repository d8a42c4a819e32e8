"""--config and the LOCKSTEP_<FLAG> variables."""

import json
import os

import pytest
import yaml

from tests.support.checkpoints import TINY
from tests.support.cluster import ANY_PORT, Process, connect
from tests.support.grpc_calls import answer
from tests.support.lifecycle import run
from tests.support.paths import ROOT
from tests.support.protos import backend_pb2, text_model_pb2

BASE = f"model: {TINY}\ngrpc: {ANY_PORT}\nthreads: 1\n"


@pytest.fixture
def config(tmp_path):
    return tmp_path / "lockstep.yaml"


def test_a_flag_beats_a_variable_which_beats_a_section_which_beats_the_top(config):
    config.write_text(
        BASE + "model_name: top\ncontext: 32\ntp: 1\nreplicas: 2\n"
        "serve: {model-name: section, context: 48, tp: 2}\nworker: {tp: 3}\n"
    )
    env = os.environ | {"LOCKSTEP_CONFIG": str(config), "LOCKSTEP_TP": ""}
    env |= {"LOCKSTEP_MODEL_NAME": "variable", "LOCKSTEP_CONTEXT": "64"}
    # Neither is for the workers, and Kubernetes sets the second.
    env |= {"LOCKSTEP_HTTP": "off", "LOCKSTEP_PORT": "tcp://10.0.0.1:80", "LOCKSTEP_RANK": "7"}
    with Process("serve", "--model-name", "flag", env=env) as process, connect(process) as server:
        info = server.text_model.Info(text_model_pb2.InfoRequest())
        assert (info.model, info.context_length, info.tensor_parallel_size) == ("flag", 64, 2)
        assert len(process.workers()) == 4


def test_a_list_repeats_a_flag(config):
    settings = {"model": [str(TINY)] * 2, "model_name": ["a", "b"], "grpc": ANY_PORT}
    config.write_text(yaml.safe_dump(settings))
    with Process("serve", "--config", config) as process, connect(process) as server:
        models = server.backend.ListModels(backend_pb2.ListModelsRequest()).models
        assert [model.name for model in models] == ["a", "b"]


def test_one_file_serves_a_router_and_its_workers(config, tmp_path):
    sockets = [f"unix:{tmp_path}/{name}" for name in "ab"]
    config.write_text(BASE + f"log_format: json\nrouter:\n  workers: {json.dumps(sockets)}\n")
    with (
        Process("worker", "--config", config, "--listen", sockets[0]) as first,
        Process("worker", "--config", config, "--listen", sockets[1]),
        Process("router", "--config", config, "--log-format", "text") as process,
        connect(process) as server,
    ):
        assert len(answer(server)) == 8
    assert {json.loads(line)["process"] for line in first.lines} == {"rank 0"}


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf# mine\r\ntp: 999\r\n",
        "tp: 999\n".encode("utf-16"),
        b'{"tp": 999}',
        b"---\ntp: '999'\nrandom-weights: on\nrouter:\n...\n",
        b"context: &n 999\ntp: *n",
    ],
)
def test_a_file_may_be_saved_in_any_way(config, saved):
    config.write_bytes(saved)
    assert "--tp is 999" in run("serve", "--model", TINY, "--config", config).stderr


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("tp: 2\nkv_cash_tokens: 1", 'line 2: unknown key "kv_cash_tokens"; the nearest is "kv_ca'),
        ("\nrouter:\n  wokers: a", 'line 3: unknown key "wokers"; the nearest is "workers"'),
        ("routr: {}", 'line 1: unknown key "routr"; the nearest is "router"'),
        ("router:\n  tp: 2", 'line 2: this section\'s command has no "tp"'),
        ("config: other.yaml", 'unknown key "config"'),
        ("tp: two", 'line 1: tp takes N, not "two"'),
        ("tp: [1, 2]", "line 1: tp needs one value, N"),
        ("tp:", "line 1: tp needs one value, N"),
        ("random_weights: maybe", "random_weights takes true or false"),
        ("max-running: 1\nmax_running: 2", "line 2: max_running is given twice"),
        ("- tp", "line 1: expected lines of `key: value`"),
        ("tp: 1\n---\ntp: 2", "more than one YAML document"),
        ("tp: 1\nmodel: [", "line 2: this is not YAML"),
        (",", "lockstep.yaml"),
        ("tp: " + "[" * 100_000, "this is not YAML"),
        ("#" * 300_000, "lockstep.yaml"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_the_cause(config, text, error):
    config.write_text(text)
    result = run("serve", "--model", TINY, "--config", config)
    assert result.returncode == 2
    assert error in result.stderr


def test_an_error_names_the_variable():
    result = run("serve", "--model", TINY, env=os.environ | {"LOCKSTEP_TP": "two"})
    assert result.returncode == 2
    assert 'LOCKSTEP_TP takes N, not "two"' in result.stderr


def test_the_manuals_example_has_only_valid_keys(config):
    manual = (ROOT / "docs/configuration.md").read_text()
    config.write_text(manual.split("```yaml\n")[1].split("```")[0])
    for command in ("serve", "router", "worker"):
        assert "--log-level is" in run(command, "--config", config, "--log-level", "x").stderr
