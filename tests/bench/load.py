"""The one load generator that every server meets: `lockstep bench`, over OpenAI's API."""

import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tests.bench.lines import STREAM_OUTPUT_TOKENS, STREAM_PROMPT_TOKENS, STREAMS
from tests.bench.measurements import BenchError, run_for_json
from tests.support.paths import LOCKSTEP

START_SECONDS, STOP_SECONDS = 600, 30


@dataclass(frozen=True)
class Load:
    tokens_per_second: float  # Of output, over the whole run.
    longest_stall: float  # Seconds between two messages of one answer.


def put_load(
    url: str,
    streams: int = STREAMS,
    prompt_tokens: int = STREAM_PROMPT_TOKENS,
    output_tokens: int = STREAM_OUTPUT_TOKENS,
) -> Load:
    """Opens all streams at once, with fresh prompts, and checks that the server did the work."""
    report = run_for_json(
        *(LOCKSTEP, "bench", "--url", url, "--json", "--prompt-ids", "--temperature", 0),
        *("--requests", streams, "--concurrency", streams),
        *("--prompt-tokens", prompt_tokens, "--output-tokens", output_tokens),
    )
    asked = (streams * prompt_tokens, streams * output_tokens)
    done = (report["prompt_tokens"], report["output_tokens"])
    if not report["counts_are_exact"]:
        raise BenchError("the server does not report how many tokens it processed")
    if done != asked:
        raise BenchError(f"asked for {asked} tokens in and out, and the server counted {done}")
    gaps = report["inter_token_seconds"]
    return Load(report["output_tokens_per_second"], gaps["max"] if gaps else 0.0)


def warm_up(url: str) -> None:
    put_load(url, streams=4, prompt_tokens=16, output_tokens=4)


def trial_speed(url: str) -> float:
    """Tokens a second under half the load, which is enough to choose a fresh server's settings."""
    warm_up(url)
    halves = (STREAM_PROMPT_TOKENS // 2, STREAM_OUTPUT_TOKENS // 2)
    return put_load(url, STREAMS, *halves).tokens_per_second


@contextmanager
def http_server(
    command: Sequence[object], port: int, env: Mapping[str, str] | None = None
) -> Iterator[str]:
    """Runs a server that listens on `port` of loopback, and gives its URL once /health answers."""
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=env) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_healthy(url):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise BenchError(f"{command[0]} did not start:\n{log.read()[-4000:]}")
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def _is_healthy(url: str) -> bool:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxy.open(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False
