"""Clients of a server's HTTP front: the official one, and one that sends any bytes."""

import http.client
import json
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from typing import Any
from urllib.parse import urlsplit

import openai

from tests.support.cluster import HANG_GUARD, Server

TEXT, CHAT = "/v1/completions", "/v1/chat/completions"
HI = {"prompt": "Hi"}
HELLO = [{"role": "user", "content": "Hi"}]


def openai_client(server: Server, *, strict: bool = False) -> openai.OpenAI:
    """With `strict`, an answer must match the package's types."""
    return openai.OpenAI(
        base_url=f"{server.http_url}/v1",
        api_key="unused",
        max_retries=0,
        timeout=HANG_GUARD,
        http_client=openai.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=strict,
    )


def parse_strictly(text: str | bytes) -> Any:
    """Python would take NaN and Infinity, which are not JSON."""

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    def json(self) -> Any:
        return parse_strictly(self.body)

    @property
    def error(self) -> Any:
        error = self.json()["error"]
        assert list(error) == ["message", "type", "param", "code"]
        return error

    def events(self) -> list[Any]:
        """The server-sent events, parsed, but for "[DONE]"."""
        assert self.headers["Content-Type"] == "text/event-stream"
        *events, rest = self.body.decode().split("\n\n")
        assert rest == "" and all(event.startswith("data: ") for event in events)
        data = [event.removeprefix("data: ") for event in events]
        return [text if text == "[DONE]" else parse_strictly(text) for text in data]


def head(method: str, path: str, *headers: str, version: str = "1.1") -> bytes:
    return "\r\n".join([f"{method} {path} HTTP/{version}", "Host: test", *headers, "", ""]).encode()


def request(path: str, body: object, *headers: str, version: str = "1.1") -> bytes:
    """A POST of `body`, as JSON unless it is bytes."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return head("POST", path, f"Content-Length: {len(data)}", *headers, version=version) + data


class Connection:
    """A socket to the HTTP front."""

    def __init__(self, server: Server, *, small_buffer: bool = False) -> None:
        url = urlsplit(server.http_url)
        self.socket = socket.socket()
        if small_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 14)
            # The sender's buffer grows with the size of a segment.
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
        self.socket.settimeout(HANG_GUARD)
        self.socket.connect((url.hostname, url.port))

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def send(self, data: bytes) -> "Connection":
        self.socket.sendall(data)
        return self

    def begin_reply(self, method: str = "POST") -> http.client.HTTPResponse:
        """Reads as far as the headers. Close the result, since it holds the socket open."""
        response = http.client.HTTPResponse(self.socket, method=method)
        response.begin()
        return response

    def reply(self, method: str = "POST") -> Reply:
        with self.begin_reply(method) as response:
            return Reply(response.status, response.headers, response.read())

    def read_to_end(self) -> bytes:
        return b"".join(iter(lambda: self.socket.recv(1 << 16), b""))


def events_of(response: http.client.HTTPResponse) -> Iterator[Any]:
    """The events of an open stream, as they come, up to "[DONE]"."""
    for line in response:
        if line.startswith(b"data: {"):
            yield parse_strictly(line.removeprefix(b"data: "))


def send(server: Server, data: bytes) -> Reply:
    with Connection(server) as connection:
        return connection.send(data).reply()


def post(server: Server, path: str, body: object) -> Reply:
    return send(server, request(path, body))


def get(server: Server, path: str) -> Reply:
    return send(server, head("GET", path))
