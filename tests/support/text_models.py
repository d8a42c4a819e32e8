"""Models that take text, for tests of the API and the commands."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from tests.support.paths import TINY_MODELS
from tests.support.published import published_model

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
# What a model that thinks and calls tools has besides its bytes.
MARKERS = ("<think>", "</think>", "<tool_call>", "</tool_call>")
AGENT_TEMPLATE = (
    "{{ bos_token }}{% for tool in tools or [] %}tool: {{ tool | tojson }}\n{% endfor %}"
    "{% for m in messages %}{{ m.role }}{% if m.tool_call_id %} {{ m.tool_call_id }}{% endif %}: "
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>"
    "{% endfor %}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant: "
    "{% if enable_thinking is true %}<think>{% elif enable_thinking is false %}<think></think>"
    "{% endif %}{% endif %}"
)


def byte_tokenizer(markers: Sequence[str] = ()) -> Tokenizer:
    """A token for each byte, then a BOS, then `markers`, which are not special."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.add_tokens(list(markers))
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", len(alphabet))]
    )
    return tokenizer


def _save_text_files(folder: Path, markers: Sequence[str], template: str) -> None:
    byte_tokenizer(markers).save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def tiny_text_model(parent: Path, **config_changes: object) -> Path:
    """A tiny Llama with a token for each byte, a chat template, and no EOS to cut it short."""
    folder = parent / "tiny"
    folder.mkdir()
    for weights in (TINY_MODELS / "llama").glob("*.safetensors*"):
        shutil.copy(weights, folder)
    config = json.loads((TINY_MODELS / "llama" / "config.json").read_text())
    config |= {"eos_token_id": None, **config_changes}
    (folder / "config.json").write_text(json.dumps(config))
    _save_text_files(folder, (), CHAT_TEMPLATE)
    return folder


def tiny_agent_model(parent: Path, **config_changes: object) -> Path:
    """The same with MARKERS and AGENT_TEMPLATE. With `enable_thinking` it starts in a thought."""
    folder = tiny_text_model(parent, **config_changes)
    _save_text_files(folder, MARKERS, AGENT_TEMPLATE)
    return folder


def endless_model(parent: Path) -> tuple[object, ...]:
    """A model and its flags, whose answers run until something stops them."""
    folder = tiny_text_model(parent, max_position_embeddings=1_000_000)
    return (folder, "--threads", 1, "--kv-cache-tokens", 1_000_000)


def default_model() -> Path:
    """The default model's folder. Skips the test if it cannot be had."""
    return published_model(DEFAULT_MODEL)
