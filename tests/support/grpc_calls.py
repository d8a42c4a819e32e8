"""Short ways to call a cluster.Server's TextModel, and to read its answers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import grpc
import pytest

from tests.support.cluster import HANG_GUARD, Server, wait_until
from tests.support.protos import backend_pb2_grpc, text_model_pb2_grpc
from tests.support.protos import text_model_pb2 as pb

PROMPT = [5, 6, 7]


def start(server: Server, timeout: float = HANG_GUARD, **fields: Any) -> Any:
    """Opens a Chat call if there are `messages`, and else a Generate call."""
    if "messages" in fields:
        return server.text_model.Chat(pb.ChatRequest(**fields), timeout=timeout)
    return server.text_model.Generate(pb.GenerateRequest(**fields), timeout=timeout)


def ask(server: Server, **fields: Any) -> list[Any]:
    return list(start(server, **fields))


def generate(server: Server, model: str = "", **options: object) -> Any:
    """Opens a call for PROMPT, which any model takes."""
    return start(server, model=model, prompt_ids=PROMPT, options=options)


def answer(server: Server, model: str = "") -> list[int]:
    """A short one that is always the same."""
    return ids(generate(server, model, max_tokens=8, temperature=0.8, seed=1))


def start_stream(server: Server, model: str = "") -> Any:
    """A call with no limit of tokens, whose first message has come."""
    stream = generate(server, model)
    next(stream)
    return stream


def tokens_of(messages: Iterable[Any]) -> list[Any]:
    return [token for message in messages for token in message.tokens]


def ids(messages: Iterable[Any]) -> list[int]:
    return [token.id for token in tokens_of(messages)]


def text(messages: Iterable[Any]) -> str:
    return "".join(message.text for message in messages)


def metrics(server: Server) -> Any:
    return server.text_model.Metrics(pb.MetricsRequest(), timeout=HANG_GUARD)


def await_open_requests(server: Server, count: int) -> None:
    wait_until(lambda: metrics(server).open_requests == count, f"{count} requests are open")


def refusal(call: Callable[..., object], *args: Any, **fields: Any) -> tuple[grpc.StatusCode, str]:
    """The code and message with which `call` must fail."""
    with pytest.raises(grpc.RpcError) as error:
        call(*args, **fields)
    return error.value.code(), error.value.details() or ""


def error_code(stream: Iterable[Any]) -> grpc.StatusCode:
    return refusal(list, stream)[0]


@contextmanager
def reconnect(
    server: Server, address: str = "", *, small_window: bool = False, ping_ms: int = 0
) -> Iterator[Server]:
    """`server` over a connection of its own. With `small_window`, 64 KiB unread stall a call."""
    options = {"grpc.use_local_subchannel_pool": 1, "grpc.enable_http_proxy": 0}
    if small_window:
        options["grpc.http2.bdp_probe"] = 0
    if ping_ms:
        options |= {"grpc.keepalive_time_ms": ping_ms, "grpc.http2.max_pings_without_data": 0}
    with grpc.insecure_channel(address or server.address, list(options.items())) as channel:
        yield replace(
            server,
            channel=channel,
            text_model=text_model_pb2_grpc.TextModelStub(channel),
            backend=backend_pb2_grpc.BackendStub(channel),
        )
