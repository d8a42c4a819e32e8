"""A real Llama checkpoint in llama.cpp, and its logits at every position."""

import ctypes
import importlib
import json
import os
import sys
import types
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from tests.bench.divergence import Floats
from tests.bench.gguf_file import finish_gguf, gguf_module
from tests.bench.measurements import BenchError
from tests.support.checkpoints import read_tensors

GGML_TYPE_F32 = 0


def write_f32_gguf(source: Path, folder: Path, file: Path) -> None:
    """Converts the bf16 checkpoint in `folder`, exactly. `source` is llama.cpp's tree."""
    gguf = gguf_module(source)
    config = json.loads((folder / "config.json").read_text())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    head_dim = config["hidden_size"] // heads
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in read_tensors(folder / "model.safetensors").items():
        values = np.frombuffer(tensor.widened().data, np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # RoPE pairs a head's two halves in the checkpoint, and neighbours in llama.cpp.
            values = values.reshape(-1, 2, head_dim // 2, tensor.shape[1]).swapaxes(1, 2)
        their_name = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(their_name, values.reshape(tensor.shape))
    finish_gguf(writer)


def weight_bytes(source: Path, file: Path) -> int:
    return sum(int(tensor.n_bytes) for tensor in gguf_module(source).GGUFReader(file).tensors)


def _bindings(source: Path, libraries: Path) -> Any:
    """The release's bare bindings of llama.h. The rest of its package needs more installed."""
    package = types.ModuleType("llama_cpp")
    package.__path__ = [str(source.parents[1] / "llama_cpp")]
    sys.modules.setdefault("llama_cpp", package)
    os.environ["LLAMA_CPP_LIB_PATH"] = str(libraries)
    return importlib.import_module("llama_cpp.llama_cpp")


def all_logits(
    source: Path, libraries: Path, file: Path, texts: list[list[int]], threads: int, *, f32: bool
) -> Iterator[Floats]:
    """Those of each text in turn, with the default settings, or with attention all in f32."""
    api = _bindings(source, libraries)
    with ExitStack() as cleanup:
        silence = api.llama_log_callback(lambda *_: None)
        api.llama_log_set(silence, None)
        cleanup.callback(api.llama_log_set, api.llama_log_callback(), None)
        api.llama_backend_init()
        model = api.llama_model_load_from_file(bytes(file), api.llama_model_default_params())
        if not model:
            raise BenchError(f"llama.cpp cannot load {file}")
        cleanup.callback(api.llama_model_free, model)
        vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

        settings = api.llama_context_default_params()
        settings.n_ctx = settings.n_batch = max(map(len, texts))
        settings.n_threads = settings.n_threads_batch = threads
        if f32:
            settings.type_k = settings.type_v = GGML_TYPE_F32
            settings.flash_attn_type = api.LLAMA_FLASH_ATTN_TYPE_DISABLED
        context = api.llama_init_from_model(model, settings)
        if not context:
            raise BenchError(f"llama.cpp cannot make a context for {file}")
        cleanup.callback(api.llama_free, context)
        batch = api.llama_batch_ext_init(context)
        cleanup.callback(api.llama_batch_ext_free, batch)

        for text in texts:
            api.llama_memory_clear(api.llama_get_memory(context), True)
            api.llama_batch_ext_clear(batch)
            for position, token in enumerate(text):
                row = api.llama_batch_ext_add_token(batch, 0, token)
                api.llama_batch_ext_set_pos(batch, row, ctypes.byref(api.llama_pos(position)))
                api.llama_batch_ext_set_output_logits(batch, row, True)
            if api.llama_process(context, api.LLAMA_PROCESS_TYPE_DECODE, batch) != 0:
                raise BenchError(f"llama.cpp cannot run {file}")
            logits = api.llama_get_logits(context)
            yield np.ctypeslib.as_array(logits, (len(text), vocabulary)).copy()
