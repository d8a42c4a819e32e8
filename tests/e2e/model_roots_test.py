"""LoadModel and Discover stay within --model-root."""

import json
import os
import select
import shutil
import socket

import pytest
from grpc import StatusCode as Code

from tests.support import cluster
from tests.support.checkpoints import TINY, read_tensors
from tests.support.cluster import HANG_GUARD
from tests.support.grpc_calls import answer, refusal
from tests.support.lifecycle import run
from tests.support.paths import TINY_MODELS
from tests.support.protos import backend_pb2, text_model_pb2

Load, Discover = backend_pb2.LoadModelRequest, backend_pb2.DiscoverRequest
GPT2 = TINY_MODELS / "gpt2"


def link_files(source, folder):
    folder.mkdir(parents=True)
    for file in source.iterdir():
        (folder / file.name).symlink_to(os.path.relpath(file, folder))


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    """The roots are `models`, and `more` by way of `alias`. The rest is outside."""
    top = tmp_path_factory.mktemp("roots")
    for name in ["models/a", "models/a/inner", "more/b", "models-old/c", "outside/c"]:
        shutil.copytree(GPT2, top / name)
    (top / "alias").symlink_to("more")
    (top / "models/latest").symlink_to("../more/b")
    (top / "models/exit").symlink_to("../outside")
    (top / "models/dead-end").symlink_to("../absent")
    (top / "outside/back").symlink_to("../models")
    link_files(top / "more/b", top / "models/snapshot")
    shutil.copytree(GPT2, top / "models" / os.fsdecode(b"mod\xe8le"))

    for name, file, target in [
        ("config-out", "config.json", top / "outside/c/config.json"),
        ("config-absent", "config.json", top / "outside/absent"),
        ("weights-out", "model.safetensors", top / "outside/c/model.safetensors"),
        ("template-out", "chat_template.jinja", top / "outside/c/config.json"),
    ]:
        link = shutil.copytree(GPT2, top / "models" / name) / file
        link.unlink(missing_ok=True)
        link.symlink_to(target)
    os.mkfifo(shutil.copytree(GPT2, top / "models/fifo") / "tokenizer.json")
    return top


@pytest.fixture(scope="module")
def server(top):
    """Nothing may call its hub."""
    with socket.create_server(("127.0.0.1", 0)) as hub:
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}", "HF_HOME": str(top)}
        roots = ("--model-root", top / "models", "--model-root", f"{top}/alias/")
        with cluster.serve(TINY, *roots, "--model-root", top / "models/a", env=env) as server:
            yield server
        assert select.select([hub], [], [], 0)[0] == []


def test_discover_lists_what_may_be_loaded_once(server, top):
    def found(path):
        models = server.backend.Discover(Discover(path=path), timeout=HANG_GUARD).models
        assert {(m.model_type, m.num_files, m.format) for m in models} == {
            ("gpt2", 1, "safetensors")
        }
        return [os.path.relpath(model.path, top) for model in models]

    assert found("") == ["models/a", "models/a/inner", "models/snapshot", "more/b"]
    assert found("a") == found(f"{top}/models/a/") == ["models/a", "models/a/inner"]
    assert found("b") == found(f"{top}/alias") == found(f"{top}/more") == ["more/b"]


@pytest.mark.parametrize(
    ("path", "name"),
    [("a/inner/..", "a"), ("{top}/alias/b", "b"), ("latest", "latest"), ("snapshot", "snapshot")],
)
def test_links_within_the_roots_are_followed(server, top, path, name):
    loaded = server.backend.LoadModel(Load(path=path.format(top=top)), timeout=HANG_GUARD)
    assert (loaded.info.model, loaded.info.model_type) == (name, "gpt2")
    assert answer(server, name)
    server.text_model.Close(text_model_pb2.CloseRequest(model=name))


@pytest.mark.parametrize(
    ("present", "absent", "code"),
    [
        ("{top}/outside/c", "{top}/outside/absent", Code.PERMISSION_DENIED),
        ("{top}/models-old/c", "{top}/models-new/c", Code.PERMISSION_DENIED),
        ("{top}/models/../outside/c", "{top}/models/../absent/c", Code.PERMISSION_DENIED),
        ("{top}/outside/back/a", "{top}/outside/absent/a", Code.PERMISSION_DENIED),
        ("../outside/c", "../outside/absent", Code.PERMISSION_DENIED),
        ("exit", "dead-end", Code.NOT_FOUND),
        ("exit/c", "exit/absent", Code.NOT_FOUND),
        ("exit/back/a", "some-owner/hub-id", Code.NOT_FOUND),
        ("exit/../outside/c", "exit/../absent/c", Code.NOT_FOUND),
    ],
)
def test_what_is_outside_is_refused_alike_whether_it_exists(server, top, present, absent, code):
    for method, request in [(server.backend.LoadModel, Load), (server.backend.Discover, Discover)]:
        replies = set()
        for path in (present.format(top=top), absent.format(top=top)):
            status, message = refusal(method, request(path=path))
            replies.add((status, message.replace(path, "PATH")))
        assert [status for status, _ in replies] == [code]


def test_a_name_that_comes_from_a_path(tmp_path):
    shutil.copytree(GPT2, tmp_path / "hub/models--owner--name/snapshots/abc123")
    shutil.copytree(GPT2, tmp_path / "two\nlines")
    with cluster.serve(TINY, "--model-root", tmp_path) as server:
        load = server.backend.LoadModel
        (snapshot,) = server.backend.Discover(Discover(path="hub")).models
        listed = run("models", tmp_path / "hub").stdout.splitlines()[1].split()[0]
        assert load(Load(path=snapshot.path)).info.model == listed == "owner/name"

        code, message = refusal(load, Load(path="two\nlines"))
        assert (code, "give a `name`" in message) == (Code.INVALID_ARGUMENT, True)
        assert load(Load(path="two\nlines", name="one")).started


def test_a_detour_through_the_outside_tells_nothing_of_it(server, top):
    replies = [
        server.backend.Discover(Discover(path=f"{top}/{detour}/../models/a"))
        for detour in ("outside", "absent")
    ]
    assert replies[0] == replies[1]


def test_a_models_files_may_not_lead_outside(server, top):
    names = ["config-out", "config-absent", "weights-out", "template-out", "fifo"]
    replies = [refusal(server.backend.LoadModel, Load(path=name)) for name in names]
    assert {code for code, _ in replies} == {Code.PERMISSION_DENIED}
    assert replies[0] == replies[1]
    assert "outside/" not in str(replies)
    assert len(server.process.workers()) == 1


@pytest.mark.parametrize("folder", ["../../outside", "{top}/outside"])
def test_shard_names_may_not_lead_outside(server, top, folder):
    model = top / "models/sharded"
    model.mkdir(exist_ok=True)
    shutil.copy(GPT2 / "config.json", model)
    replies = set()
    for name in ("c", "absent"):
        shard = f"{folder.format(top=top)}/{name}/model.safetensors"
        index = {"weight_map": dict.fromkeys(read_tensors(GPT2 / "model.safetensors"), shard)}
        (model / "model.safetensors.index.json").write_text(json.dumps(index))
        replies.add(refusal(server.backend.LoadModel, Load(path="sharded")))
    ((code, message),) = replies
    assert (code, "same folder" in message) == (Code.FAILED_PRECONDITION, True)


@pytest.mark.parametrize("path", ["a\0/../../outside/c", "a/" * 100_000], ids=["nul", "long"])
def test_a_path_that_no_file_can_have_is_refused(server, path):
    assert refusal(server.backend.LoadModel, Load(path=path))[0] == Code.INVALID_ARGUMENT


def test_without_roots_only_the_models_of_the_command_line_load():
    with cluster.serve(TINY) as server:
        assert refusal(server.backend.LoadModel, Load(path=str(GPT2)))[0] == Code.PERMISSION_DENIED
        assert refusal(server.backend.LoadModel, Load(path="gpt2"))[0] == Code.NOT_FOUND
        code, message = refusal(server.backend.Discover, Discover())
        assert (code, "--model-root" in message) == (Code.FAILED_PRECONDITION, True)
