"""A real worker behind a relay that kills it at an exact point in a stream, and restarts it.

A tiny model finishes an answer before a client could kill it at a chosen token.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import grpc

from tests.support.cluster import HANG_GUARD, WorkerGroup, worker_group
from tests.support.protos import worker_pb2
from tests.support.stand_in import serve_as_worker

# Given a lockstep.worker.v1.EngineRequest, and the number of tokens of its answer that are out.
Trigger = Callable[[Any, int], bool]


class Tripwire:
    """Serves lockstep.worker.v1.Worker by relaying it."""

    def __init__(self, start_group: Callable[[], WorkerGroup]) -> None:
        self.address = ""
        self.trigger: Trigger = lambda _request, _tokens: False
        self.kills = 0
        self.outputs_before_kill = 0  # Those of the last kill's own message that got through.
        self._start_group = start_group
        self._group = start_group()
        self._lock = threading.Lock()

    def Describe(self, request: Any, _context: Any) -> Any:
        return self._live_group().stub.Describe(request, timeout=HANG_GUARD)

    def Session(self, messages: Iterator[Any], context: Any) -> Iterator[Any]:
        return self._relay("Session", messages, context)

    def BulkSession(self, messages: Iterator[Any], context: Any) -> Iterator[Any]:
        return self._relay("BulkSession", messages, context)

    def _live_group(self) -> WorkerGroup:
        with self._lock:
            if self._group.ranks[0].popen.poll() is not None:
                self._group = self._start_group()
            return self._group

    def _relay(self, method: str, messages: Iterator[Any], context: Any) -> Iterator[Any]:
        group = self._live_group()
        requests = {}

        def note(message: Any) -> Any:
            for command in message.commands:
                if command.HasField("submit"):
                    requests[command.request] = command.submit
            return message

        call = getattr(group.stub, method)(map(note, messages))
        context.add_callback(call.cancel)
        try:
            for response in call:
                for index, output in enumerate(response.outputs):
                    request = requests[output.request]
                    if self.trigger(request, output.position - len(request.prompt)):
                        self.outputs_before_kill = index
                        yield worker_pb2.SessionResponse(outputs=response.outputs[:index])
                        self._kill(group)
                        return
                yield response
        except grpc.RpcError:
            return  # The worker or the router has gone.

    def _kill(self, group: WorkerGroup) -> None:
        with self._lock:
            self.kills += 1
            group.ranks[0].popen.kill()
            group.ranks[0].wait()


@contextmanager
def tripwire_worker(model: object, tp: int, *flags: object) -> Iterator[Tripwire]:
    with ExitStack() as groups:
        tripwire = Tripwire(lambda: groups.enter_context(worker_group(model, tp, *flags)))
        with serve_as_worker(tripwire) as tripwire.address:
            yield tripwire
