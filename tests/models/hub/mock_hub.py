"""A Hugging Face hub on loopback, which huggingface_hub accepts as the real one."""

import hashlib
import json
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

MODEL = "acme/tiny"
PAGE_SIZE = 4


@dataclass
class Request:
    method: str
    path: str
    token: str | None
    range: str | None


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    # Sends only so many bytes of the body, then waits for `resume` or hangs up.
    cut_at: int | None = None
    resume: threading.Event | None = None


def refusal(status: int, code: str = "") -> Reply:
    return Reply(status, b"<html>No.</html>", {"X-Error-Code": code})


class Server:
    """Answers with `route`, and then lets the faults spoil the answer."""

    def __init__(self, route: Callable[[Request], Reply]) -> None:
        self.url = ""
        self.requests: list[Request] = []
        self._route = route
        self._faults: list[tuple[str, Callable[[Reply], Reply]]] = []

    def spoil(self, part_of_path: str, fault: Callable[[Reply], Reply], times: int = 1) -> None:
        self._faults += [(part_of_path, fault)] * times

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        reply = self._route(request)
        for index, (part_of_path, fault) in enumerate(self._faults):
            if part_of_path in request.path:
                del self._faults[index]
                return fault(reply)
        return reply

    @contextmanager
    def running(self, tls: ssl.SSLContext | None = None) -> Iterator[None]:
        with _Listener(("127.0.0.1", 0), _Handler) as listener:
            listener.answer = self.answer
            if tls:
                listener.socket = tls.wrap_socket(listener.socket, server_side=True)
            self.url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.server_address[1]}"
            threading.Thread(target=listener.serve_forever, args=[0.005], daemon=True).start()
            try:
                yield
            finally:
                listener.shutdown()


class _Listener(ThreadingTCPServer):
    """HTTPServer would look up its own name, which is slow where /etc/hosts lacks it."""

    daemon_threads = True
    answer: Callable[[Request], Reply]

    def handle_error(self, *_: Any) -> None:
        """Clients hang up on purpose here."""


class _Handler(BaseHTTPRequestHandler):
    server: _Listener

    def do_GET(self) -> None:
        headers = self.headers
        reply = self.server.answer(
            Request(self.command, self.path, headers["Authorization"], headers["Range"])
        )
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body[: reply.cut_at])
            if reply.resume and reply.resume.wait(60):
                self.wfile.write(reply.body[reply.cut_at :])

    do_HEAD = do_GET

    def log_message(self, *_: Any) -> None:
        pass


def is_large(path: str) -> bool:
    return path.endswith((".safetensors", ".bin"))


def git_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def etag(path: str, content: bytes) -> str:
    return hashlib.sha256(content).hexdigest() if is_large(path) else git_hash(content)


def _ranged(request: Request, content: bytes, headers: dict[str, str]) -> Reply:
    if not request.range:
        return Reply(200, content, headers)
    start = int(request.range.removeprefix("bytes=").removesuffix("-"))
    span = f"bytes {start}-{len(content) - 1}/{len(content)}"
    return Reply(206, content[start:], headers | {"Content-Range": span})


class MockHub:
    """Serves one model. As on the real hub, large files come from a second server."""

    def __init__(self) -> None:
        self.api = Server(self._route)
        self.cdn = Server(lambda request: _ranged(request, self._blobs[request.path[1:]], {}))
        self.token: str | None = None  # Makes the model private.
        self._commits: dict[str, dict[str, bytes]] = {}
        self._refs: dict[str, str] = {}
        self._blobs: dict[str, bytes] = {}

    def publish(self, files: dict[str, bytes], revision: str = "main") -> str:
        commit = git_hash(repr(files).encode())
        self._commits[commit] = files
        self._refs |= {revision: commit, commit: commit}
        self._blobs |= {etag(path, content): content for path, content in files.items()}
        return commit

    def _route(self, request: Request) -> Reply:
        url = urlsplit(request.path)
        if self.token and request.token != f"Bearer {self.token}":
            return refusal(401)
        _, found, rest = url.path.partition(f"/{MODEL}")
        if not found:
            return refusal(404, "RepoNotFound")
        _, action, revision, *path = map(unquote, (rest or "/revision/main").split("/"))
        commit = self._refs.get(revision)
        if commit is None:
            return refusal(404, "RevisionNotFound")
        if action == "revision":
            return Reply(body=json.dumps({"id": MODEL, "sha": commit}).encode())
        if action == "tree":
            return self._tree(commit, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        return self._file(request, commit, "/".join(path))

    def _tree(self, commit: str, cursor: int) -> Reply:
        entries: list[dict[str, Any]] = [{"type": "directory", "path": "onnx", "oid": "0" * 40}]
        for path, content in self._commits[commit].items():
            entry = {"type": "file", "path": path, "size": len(content), "oid": git_hash(content)}
            if is_large(path):
                entry["lfs"] = {"oid": etag(path, content), "size": len(content), "pointerSize": 1}
            entries.append(entry)
        end = cursor + PAGE_SIZE
        link = f'<{self.api.url}/api/models/{MODEL}/tree/{commit}?cursor={end}>; rel="next"'
        headers = {"Link": link} if end < len(entries) else {}
        return Reply(200, json.dumps(entries[cursor:end]).encode(), headers)

    def _file(self, request: Request, commit: str, path: str) -> Reply:
        headers = {"X-Repo-Commit": commit}
        content = self._commits[commit].get(path)
        if content is None:
            return Reply(404, b"", headers | {"X-Error-Code": "EntryNotFound"})
        tag = etag(path, content)
        if not is_large(path):
            return _ranged(request, content, headers | {"ETag": f'"{tag}"'})
        linked = {"X-Linked-Etag": f'"{tag}"', "X-Linked-Size": str(len(content))}
        return Reply(302, b"Found.", headers | linked | {"Location": f"{self.cdn.url}/{tag}"})
