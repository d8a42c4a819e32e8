"""A worker whose answers a test dictates, behind a real router.

with puppet_worker() as puppet, router([puppet.address]) as server:
    puppet.say("<think>Hm.</think>Hello")
    ...  # Call the server.
    assert "Hi" in puppet.prompt()

Each byte is a token, and so is each of text_models.MARKERS.
"""

import json
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from tests.support.protos import worker_pb2
from tests.support.stand_in import serve_as_worker
from tests.support.text_models import AGENT_TEMPLATE, MARKERS, byte_tokenizer

END = "</s>"
IMAGE_TAGS = {"open": "<image>", "token": "<patch>", "close": "</image>"}
REPORT_INTERVAL = 0.1  # Seconds.


class Puppet:
    """Serves lockstep.worker.v1.Worker. Of the options it heeds those that end an answer."""

    def __init__(self, template: str, context: int, image_format: dict[str, Any] | None) -> None:
        self.address = ""
        self.requests: list[Any] = []  # lockstep.worker.v1.EngineRequest, oldest first.
        self.cancels = 0
        self.report = worker_pb2.Report(max_running=256, max_waiting=4096)  # Tests may change it.
        self.silent = False  # While set it sends no reports, as if it were frozen.
        self.tokenizer = byte_tokenizer(MARKERS)
        self.tokenizer.add_special_tokens([END])
        if image_format is not None:
            self.tokenizer.add_special_tokens(list(IMAGE_TAGS.values()))
            tags = {name: self.tokenizer.token_to_id(tag) for name, tag in IMAGE_TAGS.items()}
            image_format = image_format | tags
        self._script: list[int] = []
        self._info = worker_pb2.EngineInfo(
            model_name=b"puppet",
            model_type="llama",
            device="cpu",
            fingerprint="strings",
            vocab_size=self.tokenizer.get_vocab_size(),
            num_layers=1,
            hidden_size=1,
            context_length=context,
            tensor_parallel_size=1,
            image_format=image_format,
        )
        settings = {"bos_token": "<s>", "eos_token": END, "chat_template": template}
        self._assets = worker_pb2.TextAssets(
            tokenizer_json=self.tokenizer.to_str().encode(),
            tokenizer_config_json=json.dumps(settings).encode(),
        )

    def say(self, text: str, *, end: bool = True) -> None:
        """Sets the answer to all later requests. Without `end`, they then stall."""
        whole = text + END if end else text
        self._script = self.tokenizer.encode(whole, add_special_tokens=False).ids

    def prompt(self) -> str:
        """The text of the latest request."""
        ids = list(self.requests[-1].prompt)
        return str(self.tokenizer.decode(ids, skip_special_tokens=False))

    def Describe(self, _request: Any, _context: Any) -> Any:
        return worker_pb2.DescribeResponse(info=self._info, text_assets=self._assets)

    def Session(self, messages: Iterator[Any], _context: Any) -> Iterator[Any]:
        replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._obey, args=(messages, replies), daemon=True).start()
        yield worker_pb2.SessionResponse(info=self._info, report=self.report)
        while True:
            try:
                reply = replies.get(timeout=REPORT_INTERVAL)
            except queue.Empty:
                if not self.silent:
                    yield worker_pb2.SessionResponse(report=self.report)
                continue
            if reply is None:
                return
            yield reply

    BulkSession = Session

    def _obey(self, messages: Iterator[Any], replies: queue.SimpleQueue[Any]) -> None:
        try:
            for command in (command for message in messages for command in message.commands):
                if command.HasField("cancel"):
                    self.cancels += 1
                    continue
                self.requests.append(command.submit)
                for output in self._answer(command):
                    replies.put(worker_pb2.SessionResponse(outputs=[output]))
        except grpc.RpcError:
            pass  # The router has left.
        finally:
            replies.put(None)

    def _answer(self, command: Any) -> Iterator[Any]:
        request = command.submit
        room = self._info.context_length - len(request.prompt)
        limit = min(request.max_tokens or room, room)
        for index, token in list(enumerate(self._script))[len(request.generated) : limit]:
            reason = worker_pb2.FINISH_REASON_UNSPECIFIED
            if token in request.stop_tokens:
                reason = worker_pb2.FINISH_REASON_STOP
            elif index + 1 == limit:
                reason = worker_pb2.FINISH_REASON_LENGTH
            yield worker_pb2.Output(
                request=command.request,
                attempt=command.attempt,
                position=len(request.prompt) + index,
                token=token,
                finish_reason=reason,
            )
            if reason:
                return


@contextmanager
def puppet_worker(
    template: str = AGENT_TEMPLATE, context: int = 4096, image_format: dict[str, Any] | None = None
) -> Iterator[Puppet]:
    """`image_format` has the fields of lockstep.worker.v1.ImageFormat, but for IMAGE_TAGS."""
    puppet = Puppet(template, context, image_format)
    with serve_as_worker(puppet) as puppet.address:
        yield puppet
