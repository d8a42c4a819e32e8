"""Runs real Lockstep processes for tests. The messages are in tests.support.protos.

with serve(model, "--tp", 2) as server:
    server.text_model.Info(text_model_pb2.InfoRequest())

with worker_group(model, 3, "--threads", 1) as group:
    collect_logits(group.stub, [1, 2, 3], max_tokens=8).logits
"""

import logging
import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.paths import LOCKSTEP
from tests.support.protos import backend_pb2_grpc, text_model_pb2_grpc, worker_pb2, worker_pb2_grpc

ANY_PORT = "127.0.0.1:0"
HANG_GUARD = 120.0  # Seconds. No healthy wait comes near it.

# It gets each process's log at the end. pytest shows that if the test fails. Any other program
# sees it only if it sets up logging.
_LOGGER = logging.getLogger(__name__)
_LOGGER.setLevel(logging.INFO)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + HANG_GUARD
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.005)


def free_ports(count: int) -> list[int]:
    """For programs that cannot pick a port and say which."""
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def open_channel(address: str, ca: Path | None = None) -> grpc.Channel:
    """With `ca` it uses TLS, and trusts that certificate."""
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    if ca is None:
        return grpc.insecure_channel(address, options)
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(ca.read_bytes()), options)


def is_serving(channel: grpc.Channel) -> bool:
    """What the standard health service says of the whole server."""
    health = health_pb2_grpc.HealthStub(channel)
    response = health.Check(health_pb2.HealthCheckRequest(), timeout=HANG_GUARD)
    return bool(response.status == health_pb2.HealthCheckResponse.SERVING)


class Process:
    """A running `lockstep` and its log. Leaving its `with` block ends it.

    `serve` and `router` get `--http http`, which `words` may override. None leaves it out.
    """

    def __init__(
        self,
        *words: object,
        env: Mapping[str, str] | None = None,
        program: Path = LOCKSTEP,
        http: str | None = ANY_PORT,
    ) -> None:
        if http is not None and words and words[0] in ("serve", "router"):
            words = (words[0], "--http", http, *words[1:])
        self.popen = subprocess.Popen(
            [program, *map(str, words)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=env,
        )
        self.lines: list[str] = []
        self._log_closed = False
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.popen.send_signal(signal.SIGINT)  # SIGTERM would wait for open streams.
        try:
            # One that a test left frozen cannot act on it.
            if self.popen.poll() is None and self._is_frozen():
                self.popen.kill()
            self.wait()
        finally:
            self.popen.kill()
            _LOGGER.info("process %d:\n%s", self.popen.pid, self.log)

    @property
    def log(self) -> str:
        return "\n".join(self.lines)

    def wait_for(self, pattern: str) -> re.Match[str]:
        """The first match of `pattern` in the log, once there is one."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._log_closed or re.search(pattern, self.log), HANG_GUARD
            )
            match = re.search(pattern, self.log)
        if match is None:
            raise AssertionError(f"the log has no {pattern!r}:\n{self.log}")
        return match

    def address(self) -> str:
        """Where to call it over gRPC, once it listens."""
        return self.wait_for(r"listening on (\S+)")[1].replace("0.0.0.0:", "127.0.0.1:")

    def wait(self) -> int:
        """The exit status, once the process has ended and its log is complete."""
        self._reader.join(HANG_GUARD)  # First, since popen.wait() polls, ever more slowly.
        return self.popen.wait(HANG_GUARD)

    def workers(self) -> list[psutil.Process]:
        """The children of `serve`, replica by replica and rank by rank."""
        children = psutil.Process(self.popen.pid).children()

        def flag(child: psutil.Process, *names: str) -> str:
            words: list[str] = child.cmdline()
            return next((words[i + 1] for i, word in enumerate(words) if word in names), "")

        return sorted(
            children,
            key=lambda child: (flag(child, "--listen", "--leader"), flag(child, "--rank").zfill(3)),
        )

    def _is_frozen(self) -> bool:
        return bool(psutil.Process(self.popen.pid).status() == psutil.STATUS_STOPPED)

    def _read_log(self) -> None:
        assert self.popen.stdout is not None
        with self.popen.stdout as stream:
            for line in stream:
                with self._changed:
                    self.lines.append(line.rstrip("\n"))
                    self._changed.notify_all()
        with self._changed:
            self._log_closed = True
            self._changed.notify_all()


@dataclass
class Server:
    """A router that serves, whether `serve` or `router` runs it."""

    process: Process
    address: str
    channel: grpc.Channel
    text_model: Any  # lockstep.v1.TextModel
    backend: Any  # lockstep.v1.Backend
    http_url: str  # Such as "http://127.0.0.1:1234". Empty if HTTP is off.


@contextmanager
def connect(process: Process, ca: Path | None = None) -> Iterator[Server]:
    """Waits for the router in `process` to serve. `ca` is that of open_channel()."""
    process.wait_for(r'(\] |")serving .* on .* after ')  # In a line of text or of JSON.
    address = process.address()
    http = re.search(r"the OpenAI API is at (\S+)/v1", process.log)
    with open_channel(address, ca) as channel:
        text_model = text_model_pb2_grpc.TextModelStub(channel)
        backend = backend_pb2_grpc.BackendStub(channel)
        yield Server(process, address, channel, text_model, backend, http[1] if http else "")


def start_serve(model: object, *flags: object, **how: Any) -> Process:
    """`lockstep serve` on free ports. `how` has Process's keyword arguments."""
    return Process("serve", "--model", model, "--grpc", ANY_PORT, *flags, **how)


@contextmanager
def serve(model: object, *flags: object, ca: Path | None = None, **how: Any) -> Iterator[Server]:
    """The same, once it serves."""
    with start_serve(model, *flags, **how) as process, connect(process, ca) as server:
        yield server


@contextmanager
def router(
    workers: Sequence[str], *flags: object, ca: Path | None = None, **how: Any
) -> Iterator[Server]:
    """`lockstep router` on free ports. `how` has Process's keyword arguments."""
    words = ["router", "--workers", ",".join(workers), "--grpc", ANY_PORT, *flags]
    with Process(*words, **how) as process, connect(process, ca) as server:
        yield server


def worker(model: object, rank: int, tp: int, address: str, *flags: object, **how: Any) -> Process:
    """`lockstep worker`. Rank 0 listens on `address`, and the others call it there.

    `how` is Process's `env` and `program`.
    """
    role = "--leader" if rank else "--listen"
    return Process(
        "worker", "--model", model, "--rank", rank, "--tp", tp, role, address, *flags, **how
    )


@dataclass
class WorkerGroup:
    """A replica that serves, with no router."""

    ranks: list[Process]
    address: str
    channel: grpc.Channel
    stub: Any  # lockstep.worker.v1.Worker


@contextmanager
def worker_group(
    model: object, tp: int, *flags: object, listen: str = ANY_PORT, **how: Any
) -> Iterator[WorkerGroup]:
    """`tp` workers, each with `flags` and `how`."""
    with ExitStack() as followers, worker(model, 0, tp, listen, *flags, **how) as leader:
        address = leader.address()
        ranks = [leader]
        for rank in range(1, tp):
            ranks.append(followers.enter_context(worker(model, rank, tp, address, *flags, **how)))
        for follower in ranks[1:]:
            follower.wait_for("joined the group")
        leader.wait_for(r"\] ready after ")
        with open_channel(address) as channel:
            yield WorkerGroup(ranks, address, channel, worker_pb2_grpc.WorkerStub(channel))


def fingerprint_of(model: object, *flags: object, tp: int = 1) -> str:
    with worker_group(model, tp, *flags) as group:
        return str(group.stub.Describe(worker_pb2.DescribeRequest()).info.fingerprint)
