"""LocateModel() against a mock hub, with huggingface_hub as the other user of the cache."""

import json
import os
import random
import resource
import shutil
import ssl
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import huggingface_hub.constants
import pytest

from tests.models.hub.mock_hub import MODEL, MockHub, Reply, etag, refusal
from tests.support.certificates import make_certificate
from tests.support.cluster import wait_until
from tests.support.paths import TEST_TOOLS
from tests.support.terminal import open_terminal

WEIGHTS = random.Random(1).randbytes(300_000)
TEXT_FILES = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b"",
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b"{}",
    "special_tokens_map.json": b"{}",  # Shares a blob with the one before.
}
NEEDED = TEXT_FILES | {"model.safetensors": WEIGHTS}
UNNEEDED = {"README.md": b"Hello", "pytorch_model.bin": b"pickle", "onnx/model.safetensors": b"x"}
WEIGHTS_BLOB = etag("model.safetensors", WEIGHTS)


def sharded(*names):
    index = {"weight_map": {f"tensor{i}": name for i, name in enumerate(names * 2)}}
    shards = {name: name.encode() * 100 for name in names}
    return TEXT_FILES | shards | {"model.safetensors.index.json": json.dumps(index).encode()}


def contents(folder):
    files = (path for path in folder.rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class Client:
    """Runs hub_tool with a home folder of its own, and no variable from outside."""

    def __init__(self, home, endpoint):
        self.home = home
        self.cache = home / ".cache/huggingface/hub"
        self.repo = self.cache / "models--acme--tiny"
        self.env = {"HOME": str(home), "HF_ENDPOINT": endpoint}

    def start(self, *arguments, env=None, **options):
        return subprocess.Popen(
            [TEST_TOOLS / "hub_tool", *(arguments or [MODEL])],
            env=self.env | (env or {}),
            cwd=self.home,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def locate(self, *arguments, **env):
        process = self.start(*arguments, env=env)
        output, self.log = process.communicate(timeout=60)
        assert process.returncode == 0, self.log
        self.name, folder = output.splitlines()
        return Path(folder)

    def error(self, *arguments, **env):
        process = self.start(*arguments, env=env)
        _, self.log = process.communicate(timeout=60)
        assert process.returncode == 1, self.log
        return self.log.splitlines()[-1]


@pytest.fixture
def hub():
    hub = MockHub()
    hub.publish(NEEDED | UNNEEDED)
    with hub.api.running(), hub.cdn.running():
        yield hub


@pytest.fixture
def client(hub, tmp_path):
    return Client(tmp_path, hub.api.url)


@pytest.fixture
def theirs(hub, client, monkeypatch):
    """The arguments that point huggingface_hub at the same hub and cache."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return {"cache_dir": client.cache, "endpoint": hub.api.url, "token": False}


def start_and_stall(hub, client):
    """Returns a process that has part of the weights, and what lets it go on."""
    resume = threading.Event()
    hub.cdn.spoil("/", lambda reply: replace(reply, cut_at=100_000, resume=resume))
    process = client.start()
    partial = client.repo / "blobs" / f"{WEIGHTS_BLOB}.incomplete"
    wait_until(lambda: partial.exists() and partial.stat().st_size == 100_000, "it stalls")
    return process, resume


def test_a_sentencepiece_model_is_fetched_only_in_place_of_tokenizer_json(hub, client):
    pieces = {"tokenizer.model": b"\n\xff", "added_tokens.json": b'{"a": 1}'}
    hub.publish(NEEDED | pieces)
    assert contents(client.locate()) == NEEDED
    older = {name: data for name, data in NEEDED.items() if name != "tokenizer.json"} | pieces
    hub.publish(older)
    shutil.rmtree(client.cache)
    assert contents(client.locate()) == older
    assert contents(client.locate(HF_HUB_OFFLINE="1")) == older


def test_weights_in_a_second_layout_are_left(hub, client):
    needed = sharded("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
    mistrals = ["consolidated.safetensors", "params.json", "tokenizer.model.v3"]
    hub.publish(needed | dict.fromkeys(mistrals, b"again"))
    assert contents(client.locate()) == needed


def test_a_folder_wins_over_the_hub(hub, client):
    folder = client.home / MODEL
    folder.mkdir(parents=True)
    for spelling in (MODEL, f"./{MODEL}/", f"~/{MODEL}", f"{folder}/."):
        assert (client.locate(spelling), client.name) == (folder.resolve(), "tiny")
    assert hub.api.requests == []


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("", "name a model"),
        ("file.gguf", "is a file; name the folder"),
        ("./absent", 'no folder "./absent"'),
        ("/absent/model", "no folder"),
        ("a/b/c", "no folder"),
        ("acme/..", "not a Hugging Face id"),
        ("acme--tiny", "not a Hugging Face id"),
        ("acme/ti\nny", r'"acme/ti\nny"'),
        (f"{MODEL}@", "expected a branch"),
        (f"{MODEL}@../../x", "expected a branch"),
    ],
)
def test_a_bad_name_never_reaches_the_hub(hub, client, model, message):
    (client.home / "file.gguf").touch()
    assert message in client.error(model)
    assert hub.api.requests == []


def test_only_the_needed_files_are_fetched_and_only_once(hub, client):
    assert contents(client.locate(MODEL, "--without-weights")) == TEXT_FILES
    folder = client.locate()
    assert (client.name, contents(folder)) == (MODEL, NEEDED)
    assert "downloading model.safetensors (300.0 kB)" in client.log
    assert "config.json" not in client.log

    hub.api.requests.clear()
    assert client.locate() == client.locate(HF_HUB_OFFLINE="1") == folder
    assert client.locate(f"{MODEL}@{folder.name}") == folder
    assert (hub.api.requests, client.log) == ([], "")


def test_shards_follow_the_index(hub, client):
    files = sharded("model-1.safetensors", "deep/a b#?.safetensors") | {"chat_template.jinja": b"t"}
    hub.publish(files | {"consolidated.safetensors": b"unused"})
    folder = client.locate()
    assert contents(folder) == files
    (folder / "model-1.safetensors").resolve().unlink()
    assert "lacks model-1.safetensors; unset HF_HUB_OFFLINE" in client.error(HF_HUB_OFFLINE="yes")
    assert contents(client.locate()) == files


def test_the_processors_files_come_along(hub, client):
    files = NEEDED | {"processor_config.json": b"{ }", "preprocessor_config.json": b"{  }"}
    hub.publish(files)
    assert contents(client.locate()) == files


def test_revisions_and_updates(hub, client):
    old = client.locate()
    newer = NEEDED | {"config.json": b"{}"}
    commit = hub.publish(newer)
    hub.publish(newer, "refs/pr/1")
    assert client.locate() == old
    assert client.locate(f"{MODEL}@refs/pr/1").name == commit
    assert (client.repo / "refs/refs/pr/1").read_text() == commit
    (client.repo / "refs/main").unlink()
    assert contents(client.locate()) == newer
    assert len(hub.cdn.requests) == 1


def test_truncated_weights_are_fetched_again_but_an_edited_config_stays(client):
    folder = client.locate()
    (folder / "model.safetensors").write_bytes(WEIGHTS[:10])
    (folder / "config.json").write_bytes(b"edited")
    assert contents(client.locate()) == NEEDED | {"config.json": b"edited"}


def test_huggingface_hub_reads_our_cache(hub, client, theirs):
    folder = client.locate()
    offline = huggingface_hub.snapshot_download(
        MODEL, local_files_only=True, allow_patterns=list(NEEDED), **theirs
    )
    assert Path(offline) == folder
    scan = huggingface_hub.scan_cache_dir(client.cache)
    (repo,) = scan.repos
    assert (scan.warnings, repo.repo_id, list(repo.refs)) == ([], MODEL, ["main"])

    hub.cdn.requests.clear()
    assert Path(huggingface_hub.snapshot_download(MODEL, **theirs)) == folder
    assert contents(folder) == NEEDED | UNNEEDED
    assert all(WEIGHTS_BLOB not in request.path for request in hub.cdn.requests)


def test_we_read_the_cache_of_huggingface_hub(hub, client, theirs):
    folder = huggingface_hub.snapshot_download(MODEL, **theirs)
    hub.api.requests.clear()
    assert client.locate() == Path(folder)
    assert hub.api.requests == []


def test_files_fetched_one_by_one_are_complete_with_their_absences(hub, client, theirs):
    for path in NEEDED:
        huggingface_hub.hf_hub_download(MODEL, path, **theirs)
    with pytest.raises(huggingface_hub.errors.EntryNotFoundError):
        huggingface_hub.hf_hub_download(MODEL, "chat_template.jinja", **theirs)
    hub.api.requests.clear()
    assert contents(client.locate()) == NEEDED
    assert hub.api.requests == []


def test_a_cache_that_may_be_incomplete_asks_once_and_survives_silence(hub, client, theirs):
    for path in ("config.json", "model.safetensors"):
        folder = Path(huggingface_hub.hf_hub_download(MODEL, path, **theirs)).parent
    hub.publish(NEEDED | {"model.safetensors": b"newer"})
    hub.api.spoil("/api/", lambda _: refusal(503))
    for env in ({"HF_HUB_OFFLINE": "1"}, {}):
        assert client.locate(**env) == folder
        assert "without generation_config.json, tokenizer.json" in client.log
    assert contents(client.locate()) == NEEDED


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "relative/"}, "relative/hub"),
        ({"HF_HOME": "~/h", "HF_HUB_CACHE": "~/c/"}, "c"),
        ({"HF_HOME": "", "HF_HUB_OFFLINE": "0"}, ".cache/huggingface/hub"),
    ],
)
def test_where_the_cache_is(client, variables, cache):
    folder = client.locate(**variables)
    assert folder.parents[2] == client.home / cache
    moved = (client.home / cache).rename(client.home / "moved")
    assert contents(moved.joinpath(*folder.parts[-3:])) == NEEDED


def test_the_token_goes_to_the_hub_alone(hub, client):
    hub.token = "hf_secret"
    assert "if the model is private, set HF_TOKEN" in client.error()
    assert "check that HF_TOKEN is valid" in client.error(HF_TOKEN="hf_wrong")
    assert "hf_wrong" not in client.log
    client.locate(MODEL, "--without-weights", HF_TOKEN=hub.token)

    (client.cache.parent / "token").write_bytes(b"\xef\xbb\xbfhf_secret\r\n")
    hub.api.spoil("/revision/", lambda _: Reply(307, headers={"Location": f"/api/models/{MODEL}"}))
    assert contents(client.locate()) == NEEDED
    assert [request.token for request in hub.cdn.requests] == [None]


def test_a_link_to_another_server_gets_no_token(hub, client):
    link = {"Link": f'<{hub.cdn.url}/{WEIGHTS_BLOB}>; rel="next"'}
    hub.api.spoil("/tree/", lambda reply: replace(reply, headers=link))
    assert "cannot use the answer" in client.error(HF_TOKEN="hf_secret")
    assert [request.token for request in hub.cdn.requests] == [None]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"HF_TOKEN": "a\r\nX-Other: b"}, "HF_TOKEN: a token is one word"),
        ({"HF_ENDPOINT": "127.0.0.1"}, "HF_ENDPOINT must start with"),
        ({"HF_HUB_DOWNLOAD_TIMEOUT": "soon"}, "HF_HUB_DOWNLOAD_TIMEOUT must be"),
        ({"HF_HUB_OFFLINE": "true"}, "lacks the model; unset HF_HUB_OFFLINE"),
    ],
)
def test_settings_that_stop_a_download(hub, client, variables, message):
    assert message in client.error(**variables)
    assert hub.api.requests == []


def test_a_private_certificate_authority(tmp_path):
    certificate, key = make_certificate(tmp_path, "hub")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    hub = MockHub()
    hub.publish(NEEDED)
    with hub.api.running(tls), hub.cdn.running():
        client = Client(tmp_path, hub.api.url + "/")
        assert "point REQUESTS_CA_BUNDLE at it" in client.error()
        for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
            trust = {name: str(certificate), "HF_HOME": name}
            assert contents(client.locate(MODEL, "--without-weights", **trust)) == TEXT_FILES
        # The weights would come over plain HTTP.
        assert '"http" not supported' in client.error(**trust)
        assert hub.cdn.requests == []


def test_broken_transfers_resume(hub, client):
    hub.api.spoil("/revision/", lambda _: refusal(429))
    hub.api.spoil("/tree/", lambda reply: replace(reply, cut_at=5))
    # More breaks than there are attempts, but each of them brings something.
    hub.cdn.spoil("/", lambda reply: replace(reply, cut_at=1000), times=6)
    assert contents(client.locate()) == NEEDED
    assert [r.range for r in hub.cdn.requests] == [None, *(f"bytes={i}000-" for i in range(1, 7))]


def test_a_stalled_transfer_resumes(hub, client):
    hub.cdn.spoil("/", lambda reply: replace(reply, cut_at=0, resume=threading.Event()))
    assert contents(client.locate(HF_HUB_DOWNLOAD_TIMEOUT="1")) == NEEDED
    assert len(hub.cdn.requests) == 2


@pytest.mark.parametrize("twist", ["none", "damaged", "too long", "range ignored"])
def test_a_killed_download_leaves_no_half_file_and_resumes(hub, client, twist):
    process, _ = start_and_stall(hub, client)
    process.kill()
    process.communicate()
    (snapshot,) = (client.repo / "snapshots").iterdir()
    assert contents(snapshot) == TEXT_FILES

    partial = client.repo / "blobs" / f"{WEIGHTS_BLOB}.incomplete"
    if twist == "range ignored":
        hub.cdn.spoil("/", lambda _: Reply(200, WEIGHTS))
    elif twist != "none":
        partial.write_bytes(bytes(100_000 if twist == "damaged" else 400_000))
    assert contents(client.locate()) == NEEDED
    expected = {"damaged": ["bytes=100000-", None], "too long": [None]}
    assert [r.range for r in hub.cdn.requests[1:]] == expected.get(twist, ["bytes=100000-"])
    assert not partial.exists()


def test_processes_share_one_download(hub, client, theirs):
    first, resume = start_and_stall(hub, client)
    lock = client.cache / ".locks" / client.repo.name / f"{WEIGHTS_BLOB}.lock"
    with pytest.raises(TimeoutError), huggingface_hub.utils.WeakFileLock(lock, timeout=0.05):
        pass
    others = [client.start() for _ in range(3)]
    for process in others:
        assert "waiting for the process that holds" in process.stderr.readline()
    resume.set()
    (output,) = {process.communicate(timeout=60)[0] for process in [first, *others]}
    assert contents(Path(output.splitlines()[1])) == NEEDED
    assert len(hub.cdn.requests) == 1


def substitute(old, new):
    return lambda reply: replace(reply, body=reply.body.replace(old.encode(), new.encode()))


def always(reply):
    return lambda _: reply


@pytest.mark.parametrize(
    ("path", "fault", "message"),
    [
        ("/revision/", always(refusal(404, "RepoNotFound")), "check the spelling"),
        ("/revision/", always(refusal(404, "RevisionNotFound")), 'no branch, tag or commit "main"'),
        ("/revision/", always(refusal(403)), "PERMISSION_DENIED: acme/tiny: http"),
        ("/revision/", always(refusal(503)), "UNAVAILABLE: acme/tiny: cannot download"),
        ("/revision/", always(Reply(body=b"<html>Log in</html>")), "not valid JSON"),
        ("/revision/", always(Reply(body=b'{"sha": "../../../x"}')), "is not a commit hash"),
        ("/resolve/", always(refusal(401, "GatedRepo")), "gated (HTTP 401); ask for access at"),
        ("/tree/", substitute(WEIGHTS_BLOB, "../" * 21 + "x"), "in place of its hash"),
        ("/tree/", substitute("300000", "-1"), "no valid size"),
        ("/tree/", substitute("300000", str(10**16)), "needs 10000.0 TB, but the disk"),
        ("/tree/", substitute('"config.json', '"other.json'), "it has no config.json"),
        ("/tree/", substitute('"model.safe', '"other.safe'), "reads only safetensors"),
        ("tokenizer.json", substitute("model", "MODEL"), "tokenizer.json: the download has"),
        ("model.safetensors", always(Reply(body=WEIGHTS[::-1])), "the download has the hash"),
        ("model.safetensors", always(Reply(body=WEIGHTS * 2)), "more than the file's 300000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_is_explained_and_leaves_nothing_wrong(hub, client, path, fault, message):
    hub.api.spoil(path, fault, times=20)
    assert message in client.error()
    for snapshot in client.repo.glob("snapshots/*"):
        assert contents(snapshot).items() <= TEXT_FILES.items()
    assert all(path.is_relative_to(client.cache) for path in client.home.rglob("*x"))
    assert not (client.repo / "refs/main").exists()


@pytest.mark.parametrize("name", ["../../../x.safetensors", "{home}/x.safetensors", "a.py"])
def test_a_shard_cannot_leave_the_snapshot(hub, client, name):
    hub.publish(sharded(name.format(home=client.home)))
    assert "is not a .safetensors file within the model" in client.error()
    assert list(client.home.rglob("x.safetensors")) == []


def test_a_write_that_fails_says_what_to_do_and_keeps_its_progress(hub, client):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    # Python ignores SIGXFSZ, so a child that inherits this sees the write fail.
    process = client.start(preexec_fn=fill_disk, restore_signals=False)
    assert "make room, or set HF_HUB_CACHE" in process.communicate(timeout=60)[1]
    assert contents(client.locate()) == NEEDED
    assert hub.cdn.requests[-1].range == "bytes=50000-"

    (client.home / "file").touch()
    assert "make the cache writable" in client.error(HF_HUB_CACHE="file/cache")


def test_a_terminal_gets_a_bar(client):
    terminal, device = open_terminal()
    client.start(stderr=device).communicate(timeout=60)
    os.write(device, b"END")
    shown = b""
    while not shown.endswith(b"END"):
        shown += os.read(terminal, 4096)
    os.close(device)
    os.close(terminal)
    assert b"\rmodel.safetensors" in shown
    assert b"[################] 100% of 300.0 kB" in shown
    assert b"downloading" not in shown
