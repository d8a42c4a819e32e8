"""`lockstep models`, on folders and on a Hugging Face cache."""

import json
import os
import re

from tests.support.lifecycle import run


def add_model(folder, files=1, **config):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    for number in range(files):
        (folder / f"{number}.safetensors").touch()
    return folder


def test_it_lists_each_model_once_in_columns(tmp_path):
    add_model(tmp_path / "a", 2, model_type="llama")
    add_model(tmp_path / "b/模型", model_type="qwen3", quantization={"bits": 4, "group_size": 64})
    add_model(tmp_path / "b/unknown")
    result = run("models", "b", tmp_path, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "NAME     TYPE   QUANT     FILES  PATH",
        f"unknown  ?      -         1      {tmp_path}/b/unknown",
        f"模型     qwen3  4-bit/64  1      {tmp_path}/b/模型",
        f"a        llama  -         2      {tmp_path}/a",
    ]


def test_names_cannot_drive_the_terminal(tmp_path):
    add_model(tmp_path / os.fsdecode(b"a\nb\x1b[2J\xff"), model_type="\x9b\u202e\t")
    _, row = run("models", tmp_path).stdout.splitlines()
    assert row.split()[:2] == [r"a\x0ab\x1b[2J\xff", r"\xc2\x9b\xe2\x80\xae\x09"]
    assert row.isprintable()


def test_by_default_it_reads_the_cache_and_gives_hub_ids(tmp_path):
    env = {"HF_HOME": str(tmp_path)}
    empty = run("models", env=env)
    assert (empty.returncode, empty.stdout) == (0, "")
    assert f"{tmp_path}/hub, holds no models" in empty.stderr

    repository = tmp_path / "hub/models--some-one--tiny"
    snapshot = repository / "snapshots" / ("0" * 40)
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    for blob, name in [("1", "config.json"), ("2", "model.safetensors")]:
        (repository / "blobs" / blob).write_text('{"model_type": "gpt2"}')
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    _, row = run("models", env=env).stdout.splitlines()
    assert row.split() == ["some-one/tiny", "gpt2", "-", "1", str(snapshot)]


def test_it_says_when_there_is_nothing_to_list(tmp_path):
    empty = run("models", tmp_path)
    assert (empty.returncode, empty.stdout) == (0, "")
    assert f"no models in {tmp_path}" in empty.stderr
    absent = run("models", tmp_path / "absent")
    assert absent.returncode == 1
    assert re.search("absent: No such file", absent.stderr)
