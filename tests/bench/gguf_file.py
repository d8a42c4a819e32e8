"""The weights and the vocabulary that Lockstep gets, as llama.cpp reads them."""

import importlib
import sys
from pathlib import Path
from typing import Any

from tests.support.shapes import Shape, to_bf16
from tests.support.vocabulary import MERGES, tokens


def gguf_module(llama_cpp: Path) -> Any:
    """The Python package in that source tree."""
    sys.path.insert(0, str(llama_cpp / "gguf-py"))
    return importlib.import_module("gguf")


def finish_gguf(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(llama_cpp: Path, shape: Shape, file: Path) -> None:
    """In bf16, through the writer in the source tree `llama_cpp`."""
    gguf = gguf_module(llama_cpp)
    writer = gguf.GGUFWriter(file, shape.model_type)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens(shape.vocabulary))
    writer.add_token_types(
        [gguf.TokenType.CONTROL, *[gguf.TokenType.NORMAL] * (shape.vocabulary - 1)]
    )
    writer.add_token_merges(MERGES)
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_context_length(shape.context)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.mlp)
    writer.add_block_count(shape.layers)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_dim)
    writer.add_value_length(shape.head_dim)
    writer.add_layer_norm_rms_eps(1e-6)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[shape.model_type.upper()], shape.layers)
    for name, values in shape.random_tensors():
        their_name = names.get_name(name, try_suffixes=(".weight",))
        if values.ndim == 1:
            writer.add_tensor(their_name, values)
        else:
            bf16 = gguf.GGMLQuantizationType.BF16
            writer.add_tensor(their_name, to_bf16(values), raw_dtype=bf16)
    finish_gguf(writer)
