"""`lockstep serve` on a model that has a tokenizer.model and no tokenizer.json."""

from functools import partial

import pytest
from sentencepiece import SentencePieceProcessor

from tests.models.tokenizer.sentencepiece_models import SIZE, train, write_folder
from tests.support.checkpoints import copy_tiny_model
from tests.support.cluster import (
    HANG_GUARD,
    fingerprint_of,
    serve,
    start_serve,
)
from tests.support.grpc_calls import ask, ids, text
from tests.support.protos import text_model_pb2 as pb
from tests.support.text_models import byte_tokenizer

CONFIG = {
    "tokenizer_class": "LlamaTokenizer",
    "add_bos_token": True,
    "bos_token": "<s>",
    "chat_template": "{{ bos_token }}{% for m in messages %}{{ m.content }}<用户>{% endfor %}",
}
PROMPT = "Hello, 世界 🌍"


def write_model(parent, family="llama"):
    folder = copy_tiny_model(family, parent, vocab_size=SIZE + 1, eos_token_id=None)
    write_folder(folder, train("llama"), tokenizer_config=CONFIG, added_tokens={"<用户>": SIZE})
    return folder


def test_chat_streams_the_text_of_its_tokens(tmp_path):
    pieces = SentencePieceProcessor(model_proto=train("llama"))
    # transformers reads Mistral's file by its own rules, with a prefix after the BOS.
    prompt_ids = [pieces.bos_id(), *pieces.encode(PROMPT)]
    banned = dict.fromkeys([pieces.unk_id(), pieces.bos_id(), pieces.eos_id(), SIZE], -100)
    options = {"max_tokens": 200, "temperature": 2, "seed": 1, "logit_bias": banned}
    with serve(write_model(tmp_path, "mistral"), "--random-weights", "--threads", 1) as server:
        chat = ask(server, messages=[{"role": "user", "content": PROMPT}], options=options)
        assert ids(chat) == ids(ask(server, prompt_ids=[*prompt_ids, SIZE], options=options))
        tokenized = server.text_model.Tokenize(
            pb.TokenizeRequest(prompt=PROMPT), timeout=HANG_GUARD
        )
    assert list(tokenized.ids) == prompt_ids
    assert len(ids(chat)) == 200
    assert PROMPT + text(chat) == pieces.decode(prompt_ids + ids(chat))


def test_the_fingerprint_covers_the_files_that_are_used(tmp_path):
    folder = write_model(tmp_path)
    fingerprint = partial(fingerprint_of, folder, "--random-weights")
    seen = {fingerprint()}
    write_folder(folder, train("mistral"))
    seen.add(fingerprint())
    (folder / "added_tokens.json").unlink()
    seen.add(fingerprint())
    assert len(seen) == 3

    byte_tokenizer().save(str(folder / "tokenizer.json"))
    beside = fingerprint()
    (folder / "tokenizer.model").unlink()
    assert fingerprint() == beside


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "tokenizer.model is empty"),
        (bytes(17 << 20), "tokenizer.model: longer than the limit"),
        (b"IQ== 0\nIg== 1\n", "tokenizer.model: this is a tiktoken file"),
    ],
    ids=["empty", "huge", "tiktoken"],
)
def test_a_bad_file_stops_the_server(content, message, tmp_path):
    folder = write_model(tmp_path)
    write_folder(folder, content)
    with start_serve(folder, "--random-weights") as process:
        assert process.wait() == 1
        assert message in process.log
