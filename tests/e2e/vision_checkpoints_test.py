"""The many ways in which a Gemma 3 folder says what its tower is, or that it has none."""

import json
import re

import grpc
import numpy as np
import pytest

from tests.support.checkpoints import copy_tiny_model, read_tensors, write_tensors
from tests.support.cluster import ANY_PORT, serve, worker, worker_group
from tests.support.grpc_calls import ask, ids, refusal
from tests.support.protos import text_model_pb2, worker_pb2
from tests.support.same_bits import assert_same_bits
from tests.support.vision import IMAGE_CHATS, VISION_MODEL

CHAT = IMAGE_CHATS["large.jpg"]
CONFIG = json.loads((VISION_MODEL / "config.json").read_text())
IMAGES = json.loads((VISION_MODEL / "processor_config.json").read_text())["image_processor"]


def outcome(folder, *flags, tp=1):
    """The logits, and the fingerprint."""
    with worker_group(folder, tp, *flags) as group:
        assert "does not use" not in group.ranks[0].log
        info = group.stub.Describe(worker_pb2.DescribeRequest()).info
        return CHAT.run(group, max_tokens=2).logits, info.fingerprint


@pytest.fixture(scope="module")
def original():
    return outcome(VISION_MODEL)


def rewrite_tensors(folder, change):
    file = folder / "model.safetensors"
    write_tensors(file, change(read_tensors(file)))


def with_preprocessor(folder, settings):
    """As the published folders have it, in a file of its own."""
    (folder / "processor_config.json").write_text(json.dumps({"image_seq_length": 36}))
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


NESTED = {"^vision_tower": "vision_tower.vision_model"}
UNDER_MODEL = {"^language_model.model": "language_model", "^": "model."}


@pytest.mark.parametrize("renames", [NESTED, UNDER_MODEL, NESTED | UNDER_MODEL])
def test_each_naming_of_the_tensors_loads(tmp_path, original, renames):
    def rename(name):
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        return name

    folder = copy_tiny_model("gemma3", tmp_path)
    rewrite_tensors(folder, lambda tensors: {rename(name): t for name, t in tensors.items()})
    assert_same_bits(outcome(folder)[0], original[0])


def test_a_sparse_config_takes_the_defaults(tmp_path, original):
    defaults = ("hidden_act", "num_channels", "model_type")
    vision = {key: value for key, value in CONFIG["vision_config"].items() if key not in defaults}
    spelling = {"boi_token_index": ..., "boi_token_id": CONFIG["boi_token_index"]}
    folder = copy_tiny_model("gemma3", tmp_path, vision_config=vision, **spelling)
    sparse = {key: IMAGES[key] for key in ("image_mean", "image_std")}
    with_preprocessor(folder, sparse | {"do_pan_and_scan": None, "size": 62})
    assert_same_bits(outcome(folder)[0], original[0])


def test_the_processors_settings_reach_the_logits_and_the_fingerprint(tmp_path, original):
    folder = copy_tiny_model("gemma3", tmp_path)
    (folder / "processor_config.json").unlink()
    logits, fingerprint = outcome(folder)
    assert np.abs(logits - original[0]).max() > 0.01
    assert fingerprint != original[1]
    # Gemma 3's own settings, with the rescaling folded into them.
    folded = {"do_rescale": False, "image_mean": 127.5, "image_std": 127.5}
    assert_same_bits(outcome(with_preprocessor(folder, folded))[0], logits)


def test_routers_learn_the_processors_filter(tmp_path):
    folder = with_preprocessor(copy_tiny_model("gemma3", tmp_path), IMAGES | {"resample": 3})
    with worker_group(folder, 1) as group:
        assert group.stub.Describe(worker_pb2.DescribeRequest()).info.image_format.bicubic


def test_another_family_ignores_a_broken_processor_file(tmp_path):
    folder = copy_tiny_model("llama", tmp_path)
    (folder / "preprocessor_config.json").write_text("{")
    with worker_group(folder, 1) as group:
        assert "preprocessor" not in group.ranks[0].log


def test_the_image_token_may_lie_outside_the_embedding(tmp_path):
    def cut(tensors):
        table = tensors["language_model.model.embed_tokens.weight"]
        table.data = table.data[: -2 * table.shape[1]]
        table.shape[0] -= 1
        return tensors

    text = CONFIG["text_config"] | {"vocab_size": CONFIG["image_token_index"]}
    folder = copy_tiny_model("gemma3", tmp_path, text_config=text)
    rewrite_tensors(folder, cut)
    options = {"max_tokens": 1, "temperature": 0, "logprobs": 2}
    with serve(folder, "--kv-cache-dtype", "f32") as server:
        (token,) = ask(server, messages=CHAT.messages, options=options)[0].tokens
    first, second = token.logprobs.top
    expected = CHAT.logits[0, first.id] - CHAT.logits[0, second.id]
    assert first.logprob - second.logprob == pytest.approx(expected, abs=1e-4)


def test_a_checkpoint_without_the_tower_serves_text(tmp_path):
    def text_answer(server):
        hello = [{"role": "user", "content": "Hi"}]
        return ids(ask(server, messages=hello, options={"max_tokens": 8, "seed": 1}))

    with serve(VISION_MODEL) as server:
        assert server.text_model.Info(text_model_pb2.InfoRequest()).accepts_images
        expected = text_answer(server)
    folder = with_preprocessor(copy_tiny_model("gemma3", tmp_path), {"do_pan_and_scan": True})
    rewrite_tensors(folder, lambda tensors: {n: t for n, t in tensors.items() if "language" in n})
    with serve(folder) as server:
        assert not server.text_model.Info(text_model_pb2.InfoRequest()).accepts_images
        assert text_answer(server) == expected
        code, message = refusal(ask, server, messages=CHAT.messages)
    assert code == grpc.StatusCode.INVALID_ARGUMENT
    assert "image" in message


def test_a_wide_tower_of_random_weights_ignores_threads_and_sharding(tmp_path):
    """It is past the sizes at which the kernels block, and has the published heads' size."""
    wide = {"hidden_size": 216, "num_attention_heads": 3, "intermediate_size": 1100}
    vision = CONFIG["vision_config"] | wide | {"patch_size": 2}
    folder = copy_tiny_model("gemma3", tmp_path, vision_config=vision)
    logits, _ = outcome(folder, "--random-weights", "--threads", 2)
    assert_same_bits(outcome(folder, "--random-weights", "--threads", 1, tp=5)[0], logits)


def assert_refused(folder, *fragments):
    with worker(folder, 0, 1, ANY_PORT) as process:
        assert process.wait() == 1
    for fragment in fragments:
        assert fragment in process.lines[-1]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("vision_config.model_type", "clip_vision_model"),
        ("vision_config.num_attention_heads", 5),
        ("vision_config.num_channels", 1),
        ("vision_config.patch_size", 63),
        ("vision_config.image_size", 10**6),
        ("mm_tokens_per_image", 35),
        ("mm_tokens_per_image", 25),
        ("mm_tokens_per_image", 169),
        ("eoi_token_index", 331),
        ("image_token_index", -1),
    ],
)
def test_a_bad_config(tmp_path, key, value):
    outer, _, inner = key.partition(".")
    change = {outer: CONFIG[outer] | {inner: value} if inner else value}
    assert_refused(copy_tiny_model("gemma3", tmp_path, **change), "/config.json", f"`{key}`")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("do_pan_and_scan", True),
        ("do_resize", False),
        ("resample", 1),
        ("size", {"height": 62, "width": 64}),
        ("image_mean", [0.5, 0.5]),
        ("image_std", [0.5, 0, 0.5]),
    ],
)
def test_bad_preprocessing(tmp_path, key, value):
    folder = with_preprocessor(copy_tiny_model("gemma3", tmp_path), IMAGES | {key: value})
    assert_refused(folder, "preprocessor_config.json", f"`{key}`")


def test_a_processor_that_writes_another_number_of_tokens(tmp_path):
    folder = copy_tiny_model("gemma3", tmp_path, mm_tokens_per_image=16)
    assert_refused(folder, "processor_config.json", "`image_seq_length` is 36")


def test_a_tower_that_lacks_a_tensor(tmp_path):
    folder = copy_tiny_model("gemma3", tmp_path)
    rewrite_tensors(folder, lambda tensors: {n: t for n, t in tensors.items() if "soft" not in n})
    assert_refused(folder, "mm_soft_emb_norm.weight")
