"""A model's text files mean the same however an editor or a script has saved them."""

import json
import math
import shutil

import pytest

from tests.support.checkpoints import copy_tiny_model
from tests.support.lifecycle import run
from tests.support.text_models import byte_tokenizer

TEMPLATE = """\
{{ bos_token }}
{% for m in messages %}
«{{ m.role }}» {{ m.content }}{{ eos_token }}
{% endfor %}
"""
SETTINGS = {
    "tokenizer_config.json": {"bos_token": "<s>"},
    "special_tokens_map.json": {"eos_token": {"content": "<ü😀>"}},
    "generation_config.json": {"temperature": 2.0, "top_k": 40, "repetition_penalty": 1.5},
}
JSON_FILES = ["config.json", "tokenizer.json", "model.safetensors.index.json", *SETTINGS]


def chat(folder):
    flags = ["--model", folder, "--threads", 1, "--seed", 1, "--max-tokens", 40]
    return run("chat", *flags, input="Héllo\n", encoding="utf-8")


def write_model(parent):
    folder = copy_tiny_model("llama_biased", parent)
    byte_tokenizer(["<ü😀>"]).save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(TEMPLATE, "utf-8")
    for name, settings in SETTINGS.items():
        (folder / name).write_text(json.dumps(settings, indent=2, ensure_ascii=False), "utf-8")
    return folder


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("original"))


@pytest.fixture(scope="module")
def answer(original):
    result = chat(original)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / original.name)


@pytest.mark.parametrize("name", [*JSON_FILES, "chat_template.jinja"])
def test_the_answer_depends_on_each_file(folder, answer, name):
    (folder / name).unlink()
    assert chat(folder).stdout != answer


@pytest.mark.parametrize(
    ("encoding", "mark", "line_end"),
    [
        ("utf-8", "", "\r\n"),
        ("utf-8", "\ufeff", "\r"),
        ("utf-16-le", "\ufeff", "\r\n"),
        ("utf-16-be", "\ufeff", "\n"),
    ],
)
def test_another_encoding_or_line_end(folder, answer, encoding, mark, line_end):
    for path in (folder / name for name in [*JSON_FILES, "chat_template.jinja"]):
        path.write_text(mark + path.read_text("utf-8"), encoding, newline=line_end)
    assert chat(folder).stdout == answer


REWRITES = {
    "minified": lambda text: json.dumps(json.loads(text), separators=(",", ":")),
    "tabs": lambda text: "\n" + json.dumps(json.loads(text), indent="\t") + " \n\n",
    "keys reversed": lambda text: json.dumps(
        json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    ),
    "integers as floats": lambda text: json.dumps(json.loads(text, parse_int=float)),
    "floats as integers": lambda text: text.replace(".0,", ","),
    "slashes escaped": lambda text: text.replace("/", "\\/"),
}


@pytest.mark.parametrize("rewrite", REWRITES.values(), ids=REWRITES)
def test_another_writer_of_json(folder, answer, rewrite):
    for path in (folder / name for name in JSON_FILES):
        path.write_text(rewrite(path.read_text("utf-8")), "utf-8")
    assert chat(folder).stdout == answer


@pytest.mark.parametrize("name", JSON_FILES)
def test_what_is_not_json_is_refused_with_its_file_and_line(folder, name):
    path = folder / name
    path.write_text(json.dumps(json.loads(path.read_bytes()))[:-1] + ",\n}")
    result = chat(folder)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{name}: not valid JSON: parse error at line 2" in result.stderr


def test_pythons_nan_and_infinity_fail_only_a_field_that_is_used(folder, answer):
    def update(name, **fields):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_bytes()) | fields))

    for name in ["config.json", *SETTINGS]:
        update(name, unused=[math.nan, math.inf, -math.inf, 'a "NaN" Infinity'])
    assert chat(folder).stdout == answer
    update("config.json", rms_norm_eps=math.inf)
    refusal = '`rms_norm_eps` must be a positive number from 1e-30 to 1e30, not "Infinity"'
    assert refusal in chat(folder).stderr


def test_a_template_in_a_windows_code_page_is_refused_with_its_line(folder):
    (folder / "chat_template.jinja").write_text(TEMPLATE, "cp1252")
    assert "chat_template.jinja: line 3: the template is not valid UTF-8" in chat(folder).stderr
