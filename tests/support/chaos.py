"""Kills and freezes the ranks of a `lockstep serve` while it streams, and compares the answers."""

import asyncio
import random
import signal
import string
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc
import psutil

from tests.support.cluster import Server, serve, wait_until
from tests.support.grpc_calls import metrics
from tests.support.lifecycle import is_gone
from tests.support.protos import text_model_pb2, text_model_pb2_grpc
from tests.support.scrape import scrape
from tests.support.text_models import tiny_agent_model

REPLICAS = 2
RANKS = 2
# Short, so that a frozen rank is soon noticed.
TIMEOUTS = ("--step-timeout", 1, "--worker-timeout", 1.5)
# Any letter may begin one of these, so text is often held back. "zq" also ends some answers.
STOP_STRINGS = [f"{letter}§§" for letter in string.ascii_lowercase[:15]] + ["zq"]
LETTERS = {ord(letter) - ord("!"): 2.0 for letter in string.ascii_lowercase}  # By token id.


@dataclass
class Answer:
    """All of a stream that a fault must not change."""

    text: str = ""
    reasoning: str = ""
    tokens: list[bytes] = field(default_factory=list)  # With their text and logprobs.
    finish_reason: int = 0
    usage: tuple[int, ...] = ()
    error: str = ""

    def add(self, message: Any) -> None:
        self.text += message.text
        self.reasoning += message.reasoning
        self.tokens += [token.SerializeToString() for token in message.tokens]
        self.finish_reason = message.finish_reason
        usage = message.metrics
        self.usage = (usage.prompt_tokens, usage.generated_tokens, usage.reasoning_tokens)


@dataclass
class Outcome:
    tokens: int
    faults: Counter[str]  # By kind and rank.
    replays: int  # How often the router moved a request from a lost replica.
    lost: list[str]  # The errors.
    differing: list[int]  # By number.
    leaks: list[str]


def chaos_model(parent: Path) -> tuple[object, ...]:
    """A model and its flags. It is slower than its clients, so faults land within answers."""
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 4}
    folder = tiny_agent_model(parent, max_position_embeddings=1024, **sizes)
    # The cache is small enough for requests to be preempted too.
    return (folder, "--random-weights", "--threads", 1, "--kv-cache-tokens", 6144)


def chat_request(number: int, seed: int) -> Any:
    chance = random.Random(f"{seed} {number}")
    options = {
        "max_tokens": chance.randint(100, 300),
        "seed": chance.getrandbits(63),
        "temperature": chance.choice([0, 0.7, 1, 1]),
        "top_p": chance.choice([0.9, 1]),
        "repeat_penalty": chance.choice([1, 1.2]),
        "frequency_penalty": chance.choice([0, 0.1]),
        "logit_bias": LETTERS,
        "stop_strings": STOP_STRINGS,
        "logprobs": chance.choice([0, 2]),
        "prompt_logprobs": chance.choice([None] * 9 + [0]),
        "enable_thinking": chance.random() < 0.5,
        "thinking": "THINKING_CAPTURE",
        "thinking_budget": chance.randint(5, 90),
    }
    content = f"Group {number % 7} has a prefix that fills a page. Stream {number}."
    messages = [{"role": "user", "content": content}]
    return text_model_pb2.ChatRequest(messages=messages, options=options)


def series_values(server: Server, name: str, **labels: str) -> list[float]:
    return [sample.value for sample in scrape(server).matching(name, **labels)]


async def _stream_all(
    server: Server, requests: list[Any], on_tokens: Callable[[int], None]
) -> list[Answer]:
    async def read(stub: Any, request: Any) -> Answer:
        answer = Answer()
        try:
            async for message in stub.Chat(request):
                answer.add(message)
                on_tokens(len(message.tokens))
        except grpc.aio.AioRpcError as error:
            answer.error = f"{error.code().name}: {error.details()}"
        return answer

    async with grpc.aio.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as line:
        stub = text_model_pb2_grpc.TextModelStub(line)
        return await asyncio.gather(*(read(stub, request) for request in requests))


class _Saboteur:
    """Strikes as tokens arrive, so that a slow machine sees as many faults as a fast one."""

    def __init__(self, server: Server, faults: int, tokens: int, seed: int) -> None:
        self._parent = psutil.Process(server.process.popen.pid)
        self._chance = random.Random(seed)
        self._due = sorted(self._chance.sample(range(1, tokens * 3 // 4), faults))
        self._tokens = 0
        self.seen: set[psutil.Process] = set(self._parent.children())
        self.faults: Counter[str] = Counter()

    def count(self, tokens: int) -> None:
        self._tokens += tokens
        if self._due and self._tokens >= self._due[0] and self._strike():
            self._due.pop(0)

    def _strike(self) -> bool:
        children = sorted(self._parent.children(), key=lambda child: child.pid)
        self.seen.update(children)
        if not children:
            return False
        victim = self._chance.choice(children)
        try:
            words = victim.cmdline()
            if "--rank" not in words or victim.status() == psutil.STATUS_STOPPED:
                return False
            kind = self._chance.choice([signal.SIGKILL, signal.SIGSTOP])
            victim.send_signal(kind)
        except psutil.NoSuchProcess:
            return False
        self.faults[f"{kind.name} to rank {words[words.index('--rank') + 1]}"] += 1
        return True


def _await_recovery(server: Server) -> None:
    parent = psutil.Process(server.process.popen.pid)

    def is_whole() -> bool:
        try:
            states = [child.status() for child in parent.children()]
        except psutil.NoSuchProcess:
            return False
        return (
            len(states) == REPLICAS * RANKS
            and not {psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE} & set(states)
            and series_values(server, "lockstep_replicas", state="live") == [REPLICAS]
        )

    def is_idle() -> bool:
        held = series_values(server, "lockstep_kv_cache_pages", state="held")
        return held == [0] * REPLICAS

    wait_until(is_whole, "all the ranks serve again, and no others are left")
    wait_until(is_idle, "no request holds a page")


def _leaks(server: Server, pages: float, descriptors: int) -> list[str]:
    still_open = metrics(server).open_requests
    counts = {
        "requests": still_open + sum(series_values(server, "lockstep_requests_held")),
        "pages": pages - sum(series_values(server, "lockstep_kv_cache_pages")),
        # The slack is for connections that are closing.
        "descriptors": max(0, psutil.Process(server.process.popen.pid).num_fds() - descriptors - 4),
    }
    return [f"{count:g} {what}" for what, count in counts.items() if count]


def run_chaos(model: tuple[object, ...], streams: int, faults: int, seed: int) -> Outcome:
    """All the streams are open at once. They first run undisturbed on a single rank."""
    requests = [chat_request(number, seed) for number in range(streams)]
    with serve(*model) as server:
        expected = asyncio.run(_stream_all(server, requests, lambda _: None))
    assert not any(answer.error for answer in expected), expected
    tokens = sum(len(answer.tokens) for answer in expected)

    with serve(*model, "--replicas", REPLICAS, "--tp", RANKS, *TIMEOUTS) as server:
        _await_recovery(server)
        pages = sum(series_values(server, "lockstep_kv_cache_pages"))
        descriptors = psutil.Process(server.process.popen.pid).num_fds()
        saboteur = _Saboteur(server, faults, tokens, seed)
        answers = asyncio.run(_stream_all(server, requests, saboteur.count))
        _await_recovery(server)
        leaks = _leaks(server, pages, descriptors)
        replays = sum(series_values(server, "lockstep_failovers_total", cause="lost"))
        saboteur.seen.update(server.process.workers())
    leaks += [f"process {process.pid}" for process in saboteur.seen if not is_gone(process)]
    return Outcome(
        tokens=tokens,
        faults=saboteur.faults,
        replays=int(replays),
        lost=[answer.error for answer in answers if answer.error],
        differing=[number for number in range(streams) if answers[number] != expected[number]],
        leaks=leaks,
    )
