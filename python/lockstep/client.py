"""A typed wrapper of the gRPC service `TextModel`. Errors are `grpc.RpcError`."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypedDict, TypeVar, Unpack

import grpc

from lockstep.v1 import text_model_pb2 as pb
from lockstep.v1 import text_model_pb2_grpc

# A text, or token ids that are used as they are.
Prompt = str | Sequence[int]
Messages = Iterable[pb.Message | Mapping[str, Any]]
Tools = Iterable[pb.Tool | Mapping[str, Any]]
_Response = TypeVar("_Response", pb.GenerateResponse, pb.ChatResponse)


class Options(TypedDict, total=False):
    """The fields of `GenerateOptions`. One that is left out takes the server's default."""

    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int
    repeat_penalty: float
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]
    suppress_tokens: Sequence[int]
    no_default_suppress_tokens: bool
    stop_tokens: Sequence[int]
    stop_strings: list[str] | tuple[str, ...]
    min_tokens: int
    ignore_eos: bool
    require_room: bool
    logprobs: int
    prompt_logprobs: int
    logits: bool
    disable_prompt_reuse: bool
    trace_token_phases: bool
    enable_thinking: bool
    thinking: Literal["show", "hide", "capture"]
    thinking_budget: int


class Stream(Generic[_Response]):
    """An answer's messages as they come. Closing or dropping it cancels the request."""

    def __init__(self, call: Any, response: type[_Response]) -> None:
        self._call = call
        self._response: type[_Response] = response
        self._parts: list[_Response] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Response:
        message: _Response = next(self._call)
        self._parts.append(message)
        return message

    def result(self) -> _Response:
        """Reads to the end, and gives the whole answer as one message, what was read included."""
        for _ in self:
            pass
        whole = self._response()
        for part in self._parts:
            whole.MergeFrom(part)
        whole.text = "".join(part.text for part in self._parts)
        whole.reasoning = "".join(part.reasoning for part in self._parts)
        return whole

    def close(self) -> None:
        self._call.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _options(options: Options) -> pb.GenerateOptions:
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"unknown option: {', '.join(unknown)}")
    fields: dict[str, Any] = dict(options)
    # Protobuf would take each of its characters for a string.
    if isinstance(fields.get("stop_strings"), str):
        raise TypeError("`stop_strings` must be a list of strings, not one string")
    if (thinking := fields.get("thinking")) is not None:
        if thinking not in ("show", "hide", "capture"):
            raise ValueError(f"`thinking` is {thinking!r}, but must be show, hide or capture")
        fields["thinking"] = f"THINKING_{thinking.upper()}"
    return pb.GenerateOptions(**fields)


def _prompt(prompt: Prompt) -> dict[str, Any]:
    if isinstance(prompt, bytes | bytearray) or not isinstance(prompt, Iterable):
        raise TypeError(f"a prompt must be a str or token ids, not {type(prompt).__name__}")
    return {"prompt": prompt} if isinstance(prompt, str) else {"prompt_ids": prompt}


def _prompts(prompts: Iterable[Prompt]) -> dict[str, Any]:
    if isinstance(prompts, str):
        raise TypeError("`prompts` must be a list of prompts, not one string")
    fields = [_prompt(prompt) for prompt in prompts]
    texts = [field["prompt"] for field in fields if "prompt" in field]
    ids = [pb.TokenIds(ids=field["prompt_ids"]) for field in fields if "prompt_ids" in field]
    if texts and ids:
        raise ValueError("`prompts` must be all text or all token ids")
    return {"prompts": texts, "prompt_ids": ids}


def _conversation(
    messages: Messages, tools: Tools, template_kwargs: Mapping[str, Any] | None
) -> dict[str, Any]:
    if isinstance(messages, str | Mapping):
        raise TypeError('`messages` must be a list, such as [{"role": "user", "content": "Hi"}]')
    return {
        "messages": [dict(each) if isinstance(each, Mapping) else each for each in messages],
        "tools": [dict(each) if isinstance(each, Mapping) else each for each in tools],
        "template_kwargs_json": json.dumps(dict(template_kwargs)) if template_kwargs else "",
    }


class TextModel:
    """One model of a server. Any thread may call it.

    `model` is a served name, or empty for the default model. `api_key` defaults to
    LOCKSTEP_API_KEY. `tls_ca_file` implies `tls`. `timeout` bounds each call, in seconds, a
    whole stream included.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        model: str = "",
        *,
        api_key: str | None = None,
        tls: bool = False,
        tls_ca_file: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
    ) -> None:
        keys = os.environ.get("LOCKSTEP_API_KEY", "") if api_key is None else api_key
        # As for the command line, it may be a key file's text, whose first key counts.
        api_key = next(iter(keys.lstrip("\ufeff").split()), "")
        # Logits and attention pass gRPC's limit of 4 MiB.
        limits = [("grpc.max_receive_message_length", -1)]
        if tls or tls_ca_file is not None:
            roots = None if tls_ca_file is None else Path(tls_ca_file).read_bytes()
            self.channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(roots), limits)
        else:
            self.channel = grpc.insecure_channel(address, limits)
        self.model = model
        self._stub = text_model_pb2_grpc.TextModelStub(self.channel)
        self._each_call: dict[str, Any] = {
            "timeout": timeout,
            "metadata": (("authorization", f"Bearer {api_key}"),) if api_key else (),
        }

    def generate(self, prompt: Prompt, **options: Unpack[Options]) -> Stream[pb.GenerateResponse]:
        """Continues `prompt`, with no chat template."""
        request = pb.GenerateRequest(model=self.model, options=_options(options), **_prompt(prompt))
        return Stream(self._stub.Generate(request, **self._each_call), pb.GenerateResponse)

    def chat(
        self,
        messages: Messages,
        *,
        tools: Tools = (),
        tool_use: pb.ToolUse.ValueType = pb.TOOL_USE_UNSPECIFIED,
        template_kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Stream[pb.ChatResponse]:
        """Answers `messages`. A message or a tool may be a dict of its fields."""
        request = pb.ChatRequest(
            model=self.model,
            options=_options(options),
            tool_use=tool_use,
            **_conversation(messages, tools, template_kwargs),
        )
        return Stream(self._stub.Chat(request, **self._each_call), pb.ChatResponse)

    def classify(
        self, prompts: Iterable[Prompt], **options: Unpack[Options]
    ) -> list[pb.ClassifyResponse]:
        """The token that follows each prompt."""
        request = pb.ClassifyRequest(
            model=self.model, options=_options(options), **_prompts(prompts)
        )
        return list(self._stub.Classify(request, **self._each_call))

    def batch_generate(
        self, prompts: Iterable[Prompt], **options: Unpack[Options]
    ) -> list[pb.BatchResult]:
        """An `answer` for each prompt, or its own `error`."""
        request = pb.BatchGenerateRequest(
            model=self.model, options=_options(options), **_prompts(prompts)
        )
        return list(self._stub.BatchGenerate(request, **self._each_call).results)

    def inspect_attention(
        self, prompt: Prompt, *, keys_only: bool = False
    ) -> Iterator[pb.InspectAttentionResponse]:
        """The prompt's keys and queries after RoPE, a message a layer."""
        request = pb.InspectAttentionRequest(
            model=self.model, keys_only=keys_only, **_prompt(prompt)
        )
        return iter(self._stub.InspectAttention(request, **self._each_call))

    def tokenize(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        request = pb.TokenizeRequest(
            model=self.model, prompt=text, add_special_tokens=add_special_tokens
        )
        return list(self._stub.Tokenize(request, **self._each_call).ids)

    def tokenize_chat(
        self,
        messages: Messages,
        *,
        tools: Tools = (),
        template_kwargs: Mapping[str, Any] | None = None,
        enable_thinking: bool | None = None,
    ) -> list[int]:
        """The ids that `chat` would run."""
        request = pb.TokenizeRequest(
            model=self.model,
            enable_thinking=enable_thinking,
            **_conversation(messages, tools, template_kwargs),
        )
        return list(self._stub.Tokenize(request, **self._each_call).ids)

    def detokenize(self, ids: Iterable[int], *, skip_special_tokens: bool = False) -> str:
        request = pb.DetokenizeRequest(
            model=self.model, ids=ids, skip_special_tokens=skip_special_tokens
        )
        return self._stub.Detokenize(request, **self._each_call).text

    def info(self) -> pb.InfoResponse:
        return self._stub.Info(pb.InfoRequest(model=self.model), **self._each_call)

    def metrics(self) -> pb.MetricsResponse:
        return self._stub.Metrics(pb.MetricsRequest(model=self.model), **self._each_call)

    def unload(self) -> bool:
        """The method `Close`, for an administrator. Whether it stopped the model's workers."""
        return self._stub.Close(pb.CloseRequest(model=self.model), **self._each_call).unloaded

    def close(self) -> None:
        """Ends the connection and its open calls. The model stays served."""
        self.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
