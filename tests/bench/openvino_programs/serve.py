"""Serves OpenVINO's continuous batching to `lockstep bench`: FOLDER PROPERTIES SCHEDULER PORT.

OpenVINO's own server is not a Python package. This stands in for it, and does less: it takes
token ids and streams them back as numbers. One thread steps the pipeline and writes all answers.
"""

import itertools
import json
import queue
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BufferedIOBase
from typing import Any

import numpy as np
import openvino
import openvino_genai


@dataclass
class Stream:
    prompt: list[int]
    max_tokens: int
    output: BufferedIOBase
    sent_tokens: int = 0
    ended: threading.Event = field(default_factory=threading.Event)

    def send(self, tokens: list[int]) -> None:
        self.sent_tokens += len(tokens)
        self._send_event({"choices": [{"text": str(tokens)}]})

    def end(self) -> None:
        usage = {"prompt_tokens": len(self.prompt), "completion_tokens": self.sent_tokens}
        self._send_event({"choices": [{"finish_reason": "length"}], "usage": usage})
        self.ended.set()

    def _send_event(self, event: object) -> None:
        self.output.write(f"data: {json.dumps(event)}\n\n".encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.arrivals: queue.SimpleQueue[Stream] = queue.SimpleQueue()


class Handler(BaseHTTPRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        """The list of models, which does for /health too."""
        self._start_answer("application/json")
        self.wfile.write(json.dumps({"data": [{"id": "model"}]}).encode())

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._start_answer("text/event-stream")
        stream = Stream(request["prompt"], request["max_tokens"], self.wfile)
        self.server.arrivals.put(stream)
        stream.ended.wait()

    def _start_answer(self, content_type: str) -> None:
        self.send_response_only(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()


def step_forever(pipeline: Any, arrivals: queue.SimpleQueue[Stream]) -> None:
    running: dict[int, tuple[Any, Stream]] = {}
    request_ids = itertools.count()
    while True:
        while not running or not arrivals.empty():
            stream, request_id = arrivals.get(), next(request_ids)
            prompt = openvino.Tensor(np.array([stream.prompt], np.int64))
            config = openvino_genai.GenerationConfig(
                max_new_tokens=stream.max_tokens, ignore_eos=True
            )
            running[request_id] = pipeline.add_request(request_id, prompt, config), stream
        pipeline.step()
        for request_id, (handle, stream) in list(running.items()):
            while handle.can_read():
                for output in handle.read().values():
                    stream.send(output.generated_ids)
            if handle.get_status() != openvino_genai.GenerationStatus.RUNNING:
                stream.end()
                del running[request_id]


def main() -> None:
    folder, properties, scheduling, port = sys.argv[1:]
    scheduler = openvino_genai.SchedulerConfig()
    scheduler.enable_prefix_caching = False
    scheduler.num_kv_blocks = 256  # Of 32 tokens. Otherwise the cache grows while it is timed.
    for name, value in json.loads(scheduling).items():
        setattr(scheduler, name, value)
    pipeline = openvino_genai.ContinuousBatchingPipeline(
        folder, scheduler, "CPU", json.loads(properties)
    )
    with Server(int(port)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        step_forever(pipeline, server.arrivals)


if __name__ == "__main__":
    main()
