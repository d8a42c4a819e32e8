"""Gemma 3 with its vision tower, tokenizer and processor, and some chats with images."""

import json
import string
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer, decoders, models, normalizers, processors
from transformers import (
    Gemma3Config,
    Gemma3ForConditionalGeneration,
    Gemma3ImageProcessorPil,
    Gemma3Processor,
    PreTrainedTokenizerFast,
)
from transformers.models.gemma3.modeling_gemma3 import Gemma3RMSNorm

from tests.reference.tiny_model import LLAMA_LIKE, VOCABULARY, TinyModel, randomize
from tests.support.paths import VISION_DATA

# 12 by 12 patches with 2 pixels left over, pooled to more tokens than a page or the window holds.
IMAGE_SIZE = 62
IMAGE_TOKENS = 36
MEAN = [0.4, 0.5, 0.6]
DEVIATION = [0.5, 0.4, 0.3]
ANSWER_TOKENS = 8

TEXT = {
    **LLAMA_LIKE,
    "vocab_size": VOCABULARY,
    "bos_token_id": None,
    "eos_token_id": None,
    "query_pre_attn_scalar": 12,
    "sliding_window": 27,
    "layer_types": ["sliding_attention", "full_attention"],
}
# It has fewer heads than a test has ranks.
VISION = {
    "hidden_size": 36,
    "intermediate_size": 45,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": IMAGE_SIZE,
    "patch_size": 5,
    "layer_norm_eps": 1e-3,
    "vision_use_head": False,
}

TEXT_TOKENS = {"pad_token": "<pad>", "eos_token": "<eos>", "bos_token": "<bos>"}
TURN_TOKENS = ["<start_of_turn>", "<end_of_turn>"]
# The soft token is last, so that a test can cut it off the embedding.
MARKER_TOKENS = {
    "boi_token": "<start_of_image>",
    "eoi_token": "<end_of_image>",
    "image_token": "<image_soft_token>",
}
# An image's margin merges with the line end before it, as in the published vocabulary.
MERGES = [("\n", "\n"), ("\n\n", "\n"), ("t", "h"), ("th", "e"), ("▁", "the"), ("i", "s")]

TEMPLATE = """\
{{- bos_token -}}
{%- for turn in messages -%}
  {{- '<start_of_turn>' + ('model' if turn.role == 'assistant' else turn.role) + '\\n' -}}
  {%- if turn.content is string -%}
    {{- turn.content -}}
  {%- else -%}
    {%- for part in turn.content -%}
      {{- '<start_of_image>' if part.type == 'image' else part.text -}}
    {%- endfor -%}
  {%- endif -%}
  {{- '<end_of_turn>\\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- '<start_of_turn>model\\n' -}}{%- endif -%}
"""

# Each file's mode, width and height.
IMAGES = {
    "rgb.png": ("RGB", IMAGE_SIZE, IMAGE_SIZE),
    "grey.png": ("L", 23, 40),
    "palette.png": ("P", 90, 31),
    "rgba.png": ("RGBA", 17, 13),
    "large.jpg": ("RGB", 201, 147),
    "grey.jpg": ("L", 45, 77),
}
CHATS: dict[str, list[dict[str, Any]]] = {
    **{name: [{"role": "user", "content": "What is this?", "images": [name]}] for name in IMAGES},
    "two in a message": [
        {"role": "user", "content": "Which is the darker?", "images": ["rgb.png", "large.jpg"]}
    ],
    "two turns": [
        {"role": "user", "content": "What is this?", "images": ["rgb.png"]},
        {"role": "assistant", "content": "Some waves."},
        {"role": "user", "content": "And this?", "images": ["grey.png"]},
    ],
}


def new_tokenizer() -> Any:
    pieces = [*TEXT_TOKENS.values(), *TURN_TOKENS, *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += ["\n", "▁", *string.ascii_letters, *("".join(pair) for pair in MERGES)]
    pieces += string.punctuation[: VOCABULARY - len(pieces) - len(MARKER_TOKENS)]
    pieces += MARKER_TOKENS.values()
    ids = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(ids, MERGES, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        "<bos> $A", special_tokens=[("<bos>", ids["<bos>"])]
    )
    tokenizer.add_special_tokens([*TEXT_TOKENS.values(), *TURN_TOKENS, *MARKER_TOKENS.values()])
    return PreTrainedTokenizerFast(  # type: ignore[no-untyped-call, unused-ignore]
        tokenizer_object=tokenizer, extra_special_tokens=MARKER_TOKENS, **TEXT_TOKENS
    )


def new_processor() -> Any:
    images = Gemma3ImageProcessorPil(
        size={"height": IMAGE_SIZE, "width": IMAGE_SIZE}, image_mean=MEAN, image_std=DEVIATION
    )
    return Gemma3Processor(images, new_tokenizer(), TEMPLATE, image_seq_length=IMAGE_TOKENS)


def draw(mode: str, width: int, height: int) -> Any:
    """Waves of another direction in each channel."""
    random = np.random.default_rng(width)
    y, x = np.mgrid[:height, :width]
    slopes = random.uniform(-25, 25, (4, 2)) / max(width, height)
    waves = np.stack([np.sin(across * x + down * y) for across, down in slopes], axis=-1)
    image = Image.fromarray((127.5 + 127.5 * waves).astype(np.uint8))
    if mode == "RGBA":
        return image
    return image.convert("RGB").quantize(16) if mode == "P" else image.convert(mode)


def with_parts(message: dict[str, Any]) -> dict[str, Any]:
    images = [
        {"type": "image", "image": Image.open(VISION_DATA / name)}
        for name in message.get("images", [])
    ]
    text = {"type": "text", "text": message["content"]}
    return {"role": message["role"], "content": [*images, text]}


def answer(model: Any, processor: Any, messages: list[dict[str, Any]]) -> dict[str, Any]:
    inputs = processor.apply_chat_template(
        [with_parts(message) for message in messages],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    output = model.generate(
        **inputs,
        max_new_tokens=ANSWER_TOKENS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    # The pixel values are kept as the bytes that they were normalized from.
    values = inputs["pixel_values"].permute(0, 2, 3, 1).numpy()
    return {
        "prompt": inputs["input_ids"][0].numpy(),
        "pixels": np.rint((values * DEVIATION + MEAN) * 255).astype(np.uint8),
        "answer": output.sequences[0, -ANSWER_TOKENS:].numpy(),
        "logits": torch.cat(output.logits).numpy(),
    }


def write_chats(folder: Path) -> None:
    VISION_DATA.mkdir(exist_ok=True)
    for name, shape in IMAGES.items():
        draw(*shape).save(VISION_DATA / name)
    (VISION_DATA / "chats.json").write_text(json.dumps(CHATS, indent=1) + "\n")
    model = Gemma3ForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    processor = new_processor()
    expected = {
        f"{name}/{part}": values
        for name, messages in CHATS.items()
        for part, values in answer(model, processor, messages).items()
    }
    np.savez_compressed(VISION_DATA / "expected.npz", **expected)


class Gemma3(TinyModel):
    def save(self, folder: Path) -> None:
        processor = new_processor()
        processor.save_pretrained(folder)
        tokenizer = processor.tokenizer
        config = Gemma3Config(
            boi_token_index=tokenizer.boi_token_id,
            eoi_token_index=tokenizer.eoi_token_id,
            image_token_index=tokenizer.image_token_id,
            **self.fields,
        )
        model = Gemma3ForConditionalGeneration(config)
        randomize(model)
        for module in model.modules():
            if isinstance(module, Gemma3RMSNorm):
                module.weight.data -= 1  # It scales by 1 + weight.
        model.to(self.dtype).save_pretrained(folder)
        (folder / "generation_config.json").unlink(missing_ok=True)

    def write(self, folder: Path) -> None:
        super().write(folder)
        write_chats(folder)


MODELS = {
    "gemma3": Gemma3(
        "gemma3",
        torch.bfloat16,
        {"text_config": TEXT, "vision_config": VISION, "mm_tokens_per_image": IMAGE_TOKENS},
    ),
}
