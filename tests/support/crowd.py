"""Many streams at once, on either front."""

import http.client
import json
import resource
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from tests.support.cluster import HANG_GUARD, Server
from tests.support.grpc_calls import await_open_requests, start, text

# Flags without which `serve` would take the workers that run_together() stops for frozen.
PATIENCE = ("--worker-timeout", HANG_GUARD)

# Sends request number N, and returns a function that reads its text.
Opener = Callable[[Server, int], Callable[[], str]]


def _request(number: int) -> tuple[str, dict[str, Any]]:
    """Prompts share prefixes, and every third request has a penalty."""
    prompt = f"Group {number % 7} has a prefix that fills a page of the cache. Stream {number}:"
    penalty = 0.5 if number % 3 == 0 else 0
    options = {"max_tokens": 8 + number % 17, "temperature": 1, "seed": number}
    return prompt, options | {"frequency_penalty": penalty}


def open_grpc_stream(server: Server, number: int) -> Callable[[], str]:
    prompt, options = _request(number)
    call = start(server, prompt=prompt, options=options)
    return lambda: text(call)


def open_http_stream(server: Server, number: int) -> Callable[[], str]:
    prompt, options = _request(number)
    connection = http.client.HTTPConnection(urlsplit(server.http_url).netloc, timeout=HANG_GUARD)
    body = json.dumps({"prompt": prompt, "stream": True, **options})
    connection.request("POST", "/v1/completions", body, {"Content-Type": "application/json"})

    def read() -> str:
        *events, done, _ = connection.getresponse().read().split(b"\n\n")
        connection.close()
        assert done == b"data: [DONE]", done
        chunks = (json.loads(event.removeprefix(b"data: ")) for event in events)
        return "".join(chunk["choices"][0]["text"] for chunk in chunks)

    return read


def run_together(server: Server, opener: Opener, streams: int) -> list[str]:
    """The workers stand still until the router holds all the streams, so that none ends early."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    workers = server.process.workers()
    for worker in workers:
        worker.suspend()
    try:
        readers = [opener(server, number) for number in range(streams)]
        await_open_requests(server, streams)
    finally:
        for worker in workers:
            worker.resume()
    return [read() for read in readers]
