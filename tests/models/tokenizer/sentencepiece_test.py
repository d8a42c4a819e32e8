"""A tokenizer.model against transformers' AutoTokenizer and the `sentencepiece` package."""

import functools
import json
import re

import pytest
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2
from transformers import AutoTokenizer

from tests.models.tokenizer.comparisons import assert_decodes_alike, assert_same, random_ids
from tests.models.tokenizer.sentencepiece_models import (
    SIZE,
    TRAINING,
    saved_token,
    train,
    write_folder,
)
from tests.models.tokenizer.texts import seeded_texts
from tests.models.tokenizer.tool import TokenizerError, Tool
from tests.support.published import published_file

EXTRAS = [
    *["<s>", "</s>", "<unk>", "<bos>", "<eos>", "<pad>", "<mask>", "<start_of_turn>", "<image>"],
    *[
        "[INST]",
        "[/INST]",
        "[control_5]",
        "[TOOL]",
        "[DOC]",
        "[DOC]1",
        "<|im_end|>",
        "<用户>",
        "a b",
    ],
]
TEXTS = seeded_texts(200, seed=4, extras=EXTRAS)
# What the families of these types set TextConfig::tokenizer_class to.
FAMILY_CLASSES = {"mistral": ["TokenizersBackend"], "gemma3_text": ["GemmaTokenizer"]}


def by_id(*tokens, start=0):
    return {str(start + i): token for i, token in enumerate(tokens)}


def special(*contents):
    return [saved_token(content, "special") for content in contents]


def edited(model, change):
    proto = sentencepiece_model_pb2.ModelProto.FromString(model)
    change(proto)
    return proto.SerializeToString()


def merge_spaces_last(proto):
    """Sets the order of the scores apart from that of the ids."""
    for piece in proto.pieces[259:300]:
        piece.score -= 1e4


LLAMA = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
OLD_BOS = {"__type": "AddedToken", "content": "<s>", "normalized": True, "rstrip": True}
MISTRAL = LLAMA | {
    "added_tokens_decoder": by_id(*special("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[TOOL]"))
}
GEMMA = {
    "tokenizer_class": "GemmaTokenizer",
    "add_bos_token": True,
    "added_tokens_decoder": by_id(*special("<pad>", "<eos>", "<bos>", "<unk>"))
    | by_id(saved_token("<mask>"), *special("<start_of_turn>"), saved_token("\n"), start=4)
    | by_id(*special("<image>"), start=SIZE),
    "extra_special_tokens": {"boi_token": "[DOC]", "image_token": "<image>"},
}
NEW_TOKENS = by_id(
    saved_token("<|im_end|>", "special", "rstrip"),
    saved_token("a b", "normalized"),
    saved_token("<用户>", "lstrip", "single_word"),
    start=SIZE,
)
OLDER_FILES = {
    "special_tokens_map": {"eos_token": {"content": "<|im_end|>"}, "pad_token": "<pad>"},
    "added_tokens": {"<|im_end|>": SIZE, "<用户>": SIZE + 1, "a b": SIZE + 2},
}
MINICPM = LLAMA | {
    "legacy": True,
    "added_tokens_decoder": by_id(*special("<unk>", "<s>", "</s>")) | NEW_TOKENS,
    "additional_special_tokens": ["<|im_end|>", "<image>"],
    "eos_token": "<|im_end|>",
}
# The trained model, config.json's model_type, tokenizer_config.json, and other files.
FOLDERS = {
    "llama2": ("llama", "llama", LLAMA | {"legacy": False, "pad_token": None}, {}),
    "llama_legacy": ("llama", "llama", LLAMA | {"legacy": True, "add_eos_token": True}, {}),
    "llama_no_prefix": ("llama", "llama", LLAMA | {"add_prefix_space": False}, {}),
    "llama_no_bos": ("mistral", "llama", LLAMA | {"bos_token": None}, {}),
    "llama_bare": ("mistral", "llama", {"tokenizer_class": "LlamaTokenizerFast"}, {}),
    "llama_no_extras": ("mistral", "llama", LLAMA | {"additional_special_tokens": []}, {}),
    "llama_old_bos": ("llama", "llama", LLAMA | {"bos_token": OLD_BOS}, {}),
    "llama_older_files": ("llama", "llama", LLAMA | {"add_eos_token": True}, OLDER_FILES),
    "llama_on_unigram": ("unigram_nfkc", "llama", LLAMA, {}),
    "minicpm": ("llama", "minicpm", MINICPM, {"added_tokens": {"[TOOL]": SIZE}}),
    "mistral": ("mistral", "mistral", MISTRAL | {"legacy": False}, {}),
    "mistral_legacy": ("mistral", "mistral", MISTRAL | {"add_prefix_space": False}, {}),
    "gemma3": ("gemma", "gemma3_text", GEMMA, {}),
    "gemma_bare": ("gemma", "gemma3_text", {}, {}),
    "no_prefix": ("gemma", "llama", {"added_tokens_decoder": NEW_TOKENS}, {}),
    "bpe_nfkc": ("bpe_nfkc", "llama", {"legacy": False}, OLDER_FILES),
    "unigram": ("unigram", "llama", {"add_bos_token": True}, OLDER_FILES),
    "unigram_nfkc": ("unigram_nfkc", "llama", {"add_bos_token": True, "legacy": None}, {}),
}


def load_both(folder, model, model_type, config, files):
    file = write_folder(folder, model, tokenizer_config=config, **files)
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    reference = AutoTokenizer.from_pretrained(folder)
    return Tool(file, *FAMILY_CLASSES.get(model_type, [])), reference


def assert_equals_auto_tokenizer(tool, reference):
    for add_special in (False, True):
        expected = reference(TEXTS, add_special_tokens=add_special).input_ids
        assert_same(TEXTS, tool.encode(TEXTS, add_special), expected)
    backend = reference.backend_tokenizer
    assert tool.vocab_size() == len(reference)
    assert tool.find(EXTRAS) == [backend.token_to_id(token) for token in EXTRAS]
    for skip in (False, True):
        texts = reference.batch_decode(expected, skip_special_tokens=skip)
        assert_same(expected, tool.decode(expected, skip), texts)
    assert_decodes_alike(tool, backend, random_ids(backend, 50))


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_equals_auto_tokenizer(name, tmp_path):
    trained, *rest = FOLDERS[name]
    assert_equals_auto_tokenizer(*load_both(tmp_path, train(trained), *rest))


@pytest.mark.parametrize("tokenizer_class", ["LlamaTokenizer", "TokenizersBackend"])
def test_pieces_merge_by_score_as_in_sentencepiece(tokenizer_class, tmp_path):
    model = edited(train("llama"), merge_spaces_last)
    texts = [text.strip() for text in plain_texts()]
    expected = SentencePieceProcessor(model_proto=model).encode(texts)
    assert expected != SentencePieceProcessor(model_proto=train("llama")).encode(texts)
    folder = write_folder(tmp_path, model, tokenizer_config={"tokenizer_class": tokenizer_class})
    assert_same(texts, Tool(folder).encode(texts), expected)


@pytest.mark.parametrize("name", ["mistral", "gemma3", "minicpm"])
def test_the_tokenizer_json_that_transformers_saves_for_a_family(name, tmp_path):
    trained, *rest = FOLDERS[name]
    _, reference = load_both(tmp_path, train(trained), *rest)
    reference.save_pretrained(tmp_path)
    assert_equals_auto_tokenizer(Tool(tmp_path / "tokenizer.json"), reference)


def assert_equals_sentencepiece(model, folder, texts):
    tool, reference = Tool(write_folder(folder, model)), SentencePieceProcessor(model_proto=model)
    expected = reference.encode(texts)
    # A run of one character has orders of equal score, and rounding picks among them.
    is_unigram = sentencepiece_model_pb2.ModelProto.FromString(model).trainer_spec.model_type == 1
    for text, ours, theirs in zip(texts, tool.encode(texts), expected, strict=True):
        may_tie = is_unigram and re.search(r"(.)\1\1", reference.normalize(text))
        assert sorted(ours) == sorted(theirs) if may_tie else ours == theirs, ascii(text)
    known = [ids for ids in expected if reference.unk_id() not in ids]
    assert len(known) > 10
    assert_same(known, tool.decode(known, skip_special=False), reference.decode(known))


@functools.cache
def plain_texts():
    """Without what transformers reads otherwise: combining marks, and pieces spelled out."""
    differing = re.compile("[\u0300-\u036f\u1100-\u11ff\u200d\ufe0f\r▁<]")
    return [differing.sub("", text) for text in seeded_texts(400, seed=5, extras=["[DOC]"])]


@pytest.mark.parametrize("name", TRAINING)
def test_a_model_alone_equals_sentencepiece(name, tmp_path):
    assert_equals_sentencepiece(train(name), tmp_path, plain_texts())


def test_a_published_model(tmp_path):
    model = published_file("google-t5/t5-small", "spiece.model").read_bytes()
    assert_equals_sentencepiece(model, tmp_path, plain_texts())


def test_thousands_of_user_defined_pieces(tmp_path):
    names = [f"<a long unused piece {i}>".replace(" ", "_") for i in range(6400)]

    def append(proto):
        for name in names:
            proto.pieces.add(piece=name, type="USER_DEFINED")

    texts = ["a" + "b ".join(names[i : i + 50]) for i in range(0, len(names), 400)]
    assert_equals_sentencepiece(edited(train("llama"), append), tmp_path, texts)


@pytest.mark.parametrize("name", ["llama", "unigram"])
def test_a_stream_holds_a_character_until_it_is_whole(name, tmp_path):
    tool = Tool(write_folder(tmp_path, train(name)))
    space, *bytes_ = tool.encode(["\U000f1234"])[0]
    whole, cut, spaced = tool.stream([([space], bytes_), ([], bytes_[:2]), (bytes_, [space])])
    assert whole == ["", "", "", "\U000f1234", ""]
    assert cut == ["", "", "\ufffd\ufffd"]
    assert spaced == [" ", ""]


@pytest.mark.parametrize("name", ["bpe_nfkc", "unigram_nfkc"])
def test_long_runs_do_not_hang(name, tmp_path):
    runs = ["e" + unit * 300_000 + "e" for unit in " \U000f1234"]
    expected = SentencePieceProcessor(model_proto=train(name)).encode(runs)
    assert Tool(write_folder(tmp_path, train(name))).encode(runs) == expected


def change(part, **fields):
    def apply(proto):
        target = proto.pieces[300] if part == "piece" else getattr(proto, part)
        for key, value in fields.items():
            setattr(target, key, value)

    return lambda model: edited(model, apply)


BAD_MODELS = {
    "Git LFS pointer": lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:9e\n",
    "tiktoken file": lambda _: b"IQ== 0\nIg== 1\nIw== 2\n",
    "not a SentencePiece model": lambda _: b"<html>Not found</html>",
    "does not parse": lambda model: model[:-3],
    "ends early": lambda model: edited(model, lambda proto: proto.ClearField("trainer_spec")),
    "no pieces": lambda model: edited(model, lambda proto: proto.ClearField("pieces")),
    "piece 300 is empty, repeated": change("piece", piece="<s>"),
    "piece 300 is longer than the limit": change("piece", piece="a" * 1025),
    "piece 300 has no finite score": change("piece", score=float("nan")),
    "model_type is not supported": change("trainer_spec", model_type="WORD"),
    "treat_whitespace_as_suffix": change("trainer_spec", treat_whitespace_as_suffix=True),
    "not a character map": change("normalizer_spec", precompiled_charsmap=b"\xff" * 9),
}


@pytest.mark.parametrize("message", BAD_MODELS)
def test_a_bad_model_is_named(message, tmp_path):
    file = write_folder(tmp_path, BAD_MODELS[message](train("llama")))
    with pytest.raises(TokenizerError, match=f"tokenizer.model: .*{message}"):
        Tool(file).vocab_size()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer_config", [], "expected a JSON object"),
        ("tokenizer_config", {"legacy": "no"}, "`legacy` must be true or false"),
        ("tokenizer_config", {"added_tokens_decoder": {"x": "a"}}, '"x" is not a token id'),
        ("tokenizer_config", {"added_tokens_decoder": {"1": {}}}, '"1": expected a string'),
        ("special_tokens_map", {"eos_token": 2}, '"eos_token": expected a string'),
        ("added_tokens", {"<a>": -1}, 'the id of "<a>"'),
    ],
)
def test_a_bad_setting_is_named(file, content, message, tmp_path):
    with pytest.raises(TokenizerError, match=f"{file}.json: .*{message}"):
        Tool(write_folder(tmp_path, train("llama"), **{file: content})).vocab_size()
