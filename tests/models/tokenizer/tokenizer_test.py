"""The tokenizer and the detokenizer against the `tokenizers` library."""

import functools
import json
import random
import re

import pytest
from tokenizers import Tokenizer

from tests.models.tokenizer import styles
from tests.models.tokenizer.comparisons import assert_decodes_alike, assert_same, random_ids
from tests.models.tokenizer.styles import (
    build,
    byte_level,
    decoders,
    metaspace,
    normalizers,
    pretokenizers,
    replace,
    split,
    step,
    strip,
)
from tests.models.tokenizer.texts import seeded_texts
from tests.models.tokenizer.tool import TokenizerError, Tool
from tests.support.published import published_file
from tests.support.text_models import DEFAULT_MODEL

PUBLISHED = [DEFAULT_MODEL, "openai-community/gpt2"]


@functools.cache
def texts(count):
    return seeded_texts(count, seed=count, extras=styles.EXTRAS)


def save(file, folder):
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(file))
    return path


def load_both(path):
    return Tool(path), Tokenizer.from_file(str(path))


@pytest.fixture(scope="module", params=[*PUBLISHED, *styles.STYLES])
def family(request, tmp_path_factory):
    if request.param in PUBLISHED:
        return load_both(published_file(request.param, "tokenizer.json"))
    return load_both(save(build(request.param), tmp_path_factory.mktemp("style")))


def assert_encodes_alike(tool, reference, inputs, add_special=True):
    expected = [e.ids for e in reference.encode_batch(inputs, add_special_tokens=add_special)]
    assert_same(inputs, tool.encode(inputs, add_special), expected)
    return expected


def test_ids_equal_the_reference(family):
    assert_encodes_alike(*family, texts(10_000))
    assert_encodes_alike(*family, texts(300), add_special=False)


def test_decoding_equals_the_reference(family):
    tool, reference = family
    encoded = tool.encode(texts(1000))
    for skip_special in (False, True):
        expected = reference.decode_batch(encoded, skip_special_tokens=skip_special)
        assert_same(encoded, tool.decode(encoded, skip_special), expected)
    assert_decodes_alike(tool, reference, random_ids(reference, 1000))


def test_a_stream_continues_its_prompt_without_delay(family):
    tool, reference = family
    decode = functools.partial(reference.decode, skip_special_tokens=True)
    prompt = reference.encode("Hello").ids
    outputs = tool.encode([t for t in texts(300) if "\ufffd" not in t], add_special=False)
    for output, pieces in zip(outputs, tool.stream((prompt, o) for o in outputs), strict=True):
        text = decode(prompt)
        for count, piece in enumerate(pieces[:-1], start=1):
            text += piece
            so_far = decode(prompt + output[:count])
            if "\ufffd" not in so_far:
                assert text == so_far
        assert text + pieces[-1] == decode(prompt + output)


@pytest.mark.parametrize("style", ["qwen", "gemma"])
def test_a_character_is_held_until_it_is_whole(style, tmp_path):
    tool = Tool(save(build(style), tmp_path))
    ids = tool.encode(["\U000f1234"], add_special=False)[0]
    whole, cut, continued = tool.stream([([], ids), ([], ids[:1]), (ids[:2], ids[2:])])
    assert whole == ["", "", "", "\U000f1234", ""]
    assert cut == ["", "\ufffd"]
    assert continued == ["", "\U000f1234", ""]


def test_the_bytes_of_tokens_join_up_to_their_text(family):
    tool, reference = family
    # After a first word, since a decoder may drop the space that starts a text.
    prompt = reference.encode("Hello", add_special_tokens=False).ids
    outputs = tool.encode(texts(300), add_special=False)
    expected = reference.decode_batch([prompt + ids for ids in outputs], skip_special_tokens=False)
    joined = ["Hello" + b"".join(pieces).decode() for pieces in tool.token_bytes(outputs)]
    assert_same(outputs, joined, expected)
    assert tool.token_bytes([[-1, tool.vocab_size()]]) == [[b"", b""]]


def test_tokens_are_found_by_their_spelling(family):
    tool, reference = family
    tokens = [*styles.EXTRAS, "a", "Ġthe", "▁the", "no such token", ""]
    assert tool.find(tokens) == [reference.token_to_id(token) for token in tokens]
    assert tool.vocab_size() == max(reference.get_vocab().values()) + 1


BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
STRIP_ENDS = [step("Strip", strip_left=left, strip_right=not left) for left in (True, False)]
NORMALIZERS = [
    *map(step, ["NFD", "NFKC", "NFKD", "Lowercase"]),
    *STRIP_ENDS,
    replace(" {2,}", " ", "Regex"),
    normalizers(step("NFKD"), normalizers(replace("e", ""), step("Prepend", prepend="ab"))),
]
# Each holds something that Oniguruma and PCRE2 read differently.
REGEXES = [
    r"\s+$|^.",
    r"\w+",
    r"[\w-]+|\W",
    r"\b",
    r"\B.",
    r"\h+|\v|\u00e9|\x{4e2d}",
    r"\p{Han}+|\p{^Latin}\P{Greek}",
    r"\p{N}{1,3}+|(a|e){2}?l|\p{L}{,2}",
    r"(?m:\s.)|\d+",
    r" ?[^(\s|[.,!?…。，])]+",
]
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
# How Mistral's byte-level tokenizers cut words.
TEKKEN = "|".join(
    [
        rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+",
        rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*",
        r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*",
        styles.BLANKS,
    ]
)
PRE_TOKENIZERS = [
    *(split(r"[ e]|\d+", behavior, invert) for behavior in BEHAVIORS for invert in (False, True)),
    *(step("Punctuation", behavior=behavior) for behavior in BEHAVIORS),
    *(step("Digits", individual_digits=each) for each in (False, True)),
    *map(step, ["Whitespace", "WhitespaceSplit"]),
    *(metaspace(s, splits) for s in ("always", "first", "never") for splits in (False, True)),
    pretokenizers(step("WhitespaceSplit"), metaspace("first", splits=True)),
    split(".", "Removed", kind="String"),
    split("x*", "MergedWithNext"),
    byte_level(prefix=True, regex=True),
    *map(split, REGEXES),
    split(TEKKEN),
]
# Gives every word a first token of its own, so that no wrong cut goes unseen.
MARK_WORDS = [
    step("Metaspace", replacement="¶", prepend_scheme="always", split=False),
    byte_level(),
]
ENCODING_CHANGES = [
    *(("qwen", {"normalizer": each}) for each in NORMALIZERS),
    *(("qwen", {"pre_tokenizer": pretokenizers(each, *MARK_WORDS)}) for each in PRE_TOKENIZERS),
    *(("mistral", {"normalizer": each}) for each in [*STRIP_ENDS, replace("he", "")]),
    ("mistral", {"normalizer": replace(" {2,}|the", "x", "Regex")}),
    ("metaspace", {"model": {"fuse_unk": False}}),
    ("metaspace", {"model": {"unk_token": None}}),
]


@pytest.mark.parametrize(("style", "changes"), ENCODING_CHANGES, ids=str)
def test_each_encoding_step(style, changes, tmp_path):
    assert_encodes_alike(*load_both(save(build(style, **changes), tmp_path)), texts(300))


def test_merges_in_any_order_and_missing_byte_tokens(tmp_path):
    file = build("llama2")
    random.Random(3).shuffle(file["model"]["merges"])
    file["model"]["merges"] += file["model"]["merges"][:100]
    file["model"]["vocab"]["<gone>"] = file["model"]["vocab"].pop("<0x80>")
    assert_encodes_alike(*load_both(save(file, tmp_path)), texts(1000))


def test_added_tokens_are_numbered_as_the_reference_does(tmp_path):
    file = build("qwen")
    file["added_tokens"].reverse()
    assert_encodes_alike(*load_both(save(file, tmp_path)), texts(300))


def test_thousands_of_added_tokens_as_in_gemma_3(tmp_path):
    file = build("gemma")
    names = [f"<unused{i}>" for i in range(6400)] + [c * n for c in "\n\t▁" for n in range(2, 32)]
    first = file["added_tokens"][-1]["id"] + 1
    plain = dict.fromkeys(styles.FLAGS, False)
    file["added_tokens"] += [{"id": first + i, "content": n} | plain for i, n in enumerate(names)]
    assert_encodes_alike(*load_both(save(file, tmp_path)), seeded_texts(1000, 1, names[::20]))


def test_a_published_unigram_model_with_a_character_map():
    tool, reference = load_both(published_file("google-t5/t5-small", "tokenizer.json"))
    encoded = assert_encodes_alike(tool, reference, texts(1000))
    assert_decodes_alike(tool, reference, encoded[:300])


def test_every_character_falls_in_the_same_class(tmp_path):
    classes = "|".join(rf"\p{{{name}}}+" for name in ["Lu", "L", "M", "N", "P", "S"]) + r"|\s+"
    file = build("qwen", normalizer=None, pre_tokenizer=pretokenizers(split(classes), *MARK_WORDS))
    planes = [*range(0xD800), *range(0xF900, 0x20000), *range(0x2A600, 0x32400)]
    blocks = ["".join(map(chr, planes[i : i + 64])) for i in range(0, len(planes), 64)]
    assert_encodes_alike(*load_both(save(file, tmp_path)), blocks)


def test_a_special_token_is_skipped_however_it_is_normalized(tmp_path):
    file = build("llama2")
    file["added_tokens"][1]["normalized"] = True
    tool, reference = load_both(save(file, tmp_path))
    ids = assert_encodes_alike(tool, reference, ["a <s> b"])
    assert tool.decode(ids, skip_special=True) == ["a b"]


DECODERS = [
    None,
    decoders(),
    metaspace("never", splits=True),
    decoders(step("ByteFallback"), metaspace("first", splits=True)),
    decoders(strip("▁", 2, 0), replace("[a-e]+", "_", "Regex")),
    decoders(step("ByteFallback"), replace("▁t", "T"), strip("T", 1, 0)),
    decoders(step("Fuse"), replace("e▁t", "#"), replace("▁▁", "▁")),
    # `tokenizers` panics if it strips a whole token, which the first step rules out.
    decoders(replace("^", "x", "Regex"), strip("▁", 0, 2), step("Fuse"), strip("x", 1, 0)),
]


@pytest.mark.parametrize("decoder", DECODERS, ids=str)
def test_each_decoding_step(decoder, tmp_path):
    tool, reference = load_both(save(build("gemma", decoder=decoder), tmp_path))
    assert_decodes_alike(tool, reference, tool.encode(texts(300)) + random_ids(reference, 300))


def test_other_spellings_of_a_file_give_the_same_ids(tmp_path):
    stages = {
        "normalizer": normalizers(STRIP_ENDS[1], replace("e", "3")),
        "post_processor": styles.template("A", "</s>"),
    }
    file = build("qwen", **stages)
    expected = assert_encodes_alike(*load_both(save(file, tmp_path)), texts(300))

    file = json.loads(json.dumps(file))
    file["model"]["merges"] = ["#version: 0.2", *map(" ".join, file["model"]["merges"])]
    for part in ["model", *stages]:
        del file[part]["type"]
    for normalizer in file["normalizer"]["normalizers"]:
        del normalizer["type"]
    path = tmp_path / "old.json"
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(json.dumps(file, indent=1, ensure_ascii=False), encoding, newline="\r\n")
        assert Tool(path).encode(texts(300)) == expected


@pytest.mark.parametrize("prefix", [False, True])
def test_older_metaspace(prefix, tmp_path):
    old = step("Metaspace", replacement="▁", add_prefix_space=prefix)
    new = metaspace("always" if prefix else "never", splits=True)
    reference = Tokenizer.from_str(json.dumps(build("metaspace", pre_tokenizer=new)))
    tool = Tool(save(build("metaspace", pre_tokenizer=old), tmp_path))
    assert_encodes_alike(tool, reference, texts(300))


@pytest.mark.parametrize("style", ["qwen", "llama2"])
def test_long_runs_equal_the_reference(style, tmp_path):
    runs = [unit * 200_000 + "!" for unit in "a \n7"] + ["a" + "\u0301\u0323" * 50_000]
    assert_encodes_alike(*load_both(save(build(style), tmp_path)), runs)


def test_two_million_characters_come_back(tmp_path):
    tool = Tool(save(build("deepseek"), tmp_path))
    runs = ["a" * 2_000_000, " " * 2_000_000]
    assert tool.decode(tool.encode(runs), skip_special=False) == runs


def nested(depth):
    return normalizers(nested(depth - 1)) if depth else step("NFC")


BAD_FILES = [
    ({"model": {"type": "WordPiece"}}, 'UNIMPLEMENTED: tokenizer.json: model.type: "WordPiece"'),
    ({"model": {"type": "Unigram", "vocab": [["a"]]}}, "model.vocab[0]: expected"),
    ({"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}}, "model.unk_id: no token"),
    ({"normalizer": step("Precompiled", precompiled_charsmap="AAAA")}, "not a character map"),
    ({"model": {"dropout": 0.1}}, "model.dropout"),
    ({"model": {"end_of_word_suffix": "</w>"}}, 'model.end_of_word_suffix: "</w>"'),
    ({"model": {"fuse_unk": "yes"}}, "model.fuse_unk: expected true or false"),
    ({"model": {"merges": None}}, "model.merges: missing"),
    ({"model": {"merges": ["a b c"]}}, "model.merges[0]: expected"),
    ({"model": {"merges": [["a", 1]]}}, "model.merges[0]: expected"),
    ({"model": {"merges": [["q", "§§"]]}}, 'the merge of "q" and "§§"'),
    ({"model": {"vocab": {}}}, "model.vocab: it has no tokens"),
    ({"model": {"vocab": {"a": -1}}}, 'model.vocab: the id of "a"'),
    ({"model": {"vocab": {"a": 2**40}}}, 'model.vocab: the id of "a"'),
    ({"model": {"vocab": {"a": 0, "b": 0}}}, '"a" and "b" both have the id 0'),
    ({"normalizer": normalizers(step("Nmt"))}, 'normalizer.normalizers[0].type: "Nmt"'),
    ({"normalizer": normalizers(*[step("NFC")] * 65)}, "normalizer: more than 64 steps"),
    ({"normalizer": nested(100)}, "nests deeper"),
    ({"normalizer": "NFC"}, "normalizer: expected an object"),
    ({"pre_tokenizer": step("UnicodeScripts")}, 'pre_tokenizer.type: "UnicodeScripts"'),
    ({"pre_tokenizer": {}}, "pre_tokenizer.type: missing"),
    ({"pre_tokenizer": split("(a")}, "pre_tokenizer.pattern.Regex: bad regular expression"),
    ({"pre_tokenizer": split("a\\")}, "pre_tokenizer.pattern.Regex: bad regular expression"),
    ({"pre_tokenizer": split("[a&&b]")}, '"&&" in a regular expression is not supported'),
    ({"pre_tokenizer": split("a", "Dropped")}, 'pre_tokenizer.behavior: "Dropped"'),
    ({"pre_tokenizer": metaspace("twice", True)}, 'pre_tokenizer.prepend_scheme: "twice"'),
    ({"post_processor": step("BertProcessing")}, 'post_processor.type: "BertProcessing"'),
    ({"post_processor": styles.template("<cls>", "A")}, "special_tokens.<cls>.ids: missing"),
    ({"post_processor": styles.template("<s>")}, "expected exactly one Sequence"),
    ({"decoder": step("CTC")}, 'decoder.type: "CTC"'),
    ({"decoder": strip("ab", 1, 0)}, "decoder.content: expected one character"),
    ({"decoder": decoders(step("Fuse"), step("ByteFallback"))}, "decoder.decoders[1]: this step"),
    ({"added_tokens": [{"id": 5}]}, "added_tokens[0].content: missing"),
    ({"added_tokens": [{"id": 5, "content": "a" * 2000}]}, "added_tokens[0].content: longer"),
]


@pytest.mark.parametrize(("changes", "message"), BAD_FILES, ids=[m for _, m in BAD_FILES])
def test_a_bad_field_is_named(changes, message, tmp_path):
    with pytest.raises(TokenizerError, match=re.escape(message)):
        Tool(save(build("qwen", **changes), tmp_path)).vocab_size()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"model": {"vocab": {"a"', "not valid JSON"),
        (b'{"model": "\xff"}', "not valid JSON"),
        (b"[]", "expected a JSON object"),
        (b"{}", "model: missing"),
    ],
)
def test_a_broken_file_is_named(content, message, tmp_path):
    (tmp_path / "broken.json").write_bytes(content)
    with pytest.raises(TokenizerError, match=f"tokenizer.json: {message}"):
        Tool(tmp_path / "broken.json").vocab_size()


@pytest.mark.parametrize("bad", ["ff", "c3", "c080", "eda080", "f4908080", "e28261"])
def test_text_that_is_not_utf8_is_refused(bad, tmp_path):
    with pytest.raises(TokenizerError, match=r"INVALID_ARGUMENT.*not valid UTF-8 at byte 2"):
        Tool(save(build("qwen"), tmp_path)).ask([f"encode 0 x6162{bad}"])


def test_a_runaway_expression_fails_the_text(tmp_path):
    tool = Tool(save(build("qwen", pre_tokenizer=split("(a+)+$")), tmp_path))
    with pytest.raises(TokenizerError, match="regular expression gave up"):
        tool.encode(["a" * 60 + "!"])
