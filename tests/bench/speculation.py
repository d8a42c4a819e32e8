"""Speculation on against off, on a real model."""

import time
from dataclasses import dataclass

from tests.bench.lockstep import cpu_server
from tests.bench.markdown import cell, judged, print_table
from tests.bench.measurements import BenchError, say
from tests.support.cluster import Server
from tests.support.grpc_calls import start
from tests.support.scrape import scrape
from tests.support.text_models import DEFAULT_MODEL

LETTER = """\
Dear Ms. Okafor, thank you for your letter of 3 March. The roof of the village hall was inspected \
on Tuesday, and the surveyor found that two beams on the north side have rotted. We expect the \
repair to take six weeks and to cost about four thousand pounds. Until then the choir will meet in \
the school gymnasium, and the Saturday market will move to the station car park. Please tell your \
members that their keys will not work while the builders are on site."""
PROGRAM = """\
def summarize(orders, tax_rate):
    total = 0
    largest = None
    for order in orders:
        if order.cancelled:
            continue
        price = order.quantity * order.unit_price
        total += price
        if largest is None or price > largest:
            largest = price
    tax = round(total * tax_rate, 2)
    return {"net": total, "tax": tax, "largest": largest}"""
REPORT = """\
The ferry leaves the harbour at seven each morning and reaches the island in fifty minutes. In \
winter the crossing is often cancelled, becuase the channel is shallow and the wind comes from the \
west. Passengers with bicycles should arrive early, since there is room for only twelve. Tickets \
are sold on board, and children under five travel free. The last boat back sails at half past \
six, and there is no hotel on the island."""

COPIES = (
    f"Repeat this letter word for word.\n\n{LETTER}",
    f"Rewrite this function, renaming `total` to `net`.\n\n```python\n{PROGRAM}\n```",
    f"Correct the spelling in this text, and change nothing else.\n\n{REPORT}",
)
QUESTIONS = (
    "Write a story about a lighthouse keeper who finds a message in a bottle.",
    "Explain why the seasons change, for a curious ten-year-old.",
    "What should I think about before adopting a dog?",
)
MAX_TOKENS = 128


@dataclass(frozen=True)
class Workload:
    name: str
    prompts: tuple[str, ...]
    temperature: float
    target: float  # The least for on over off.


WORKLOADS = (
    Workload("Mostly a copy, greedy", COPIES, 0, 1.8),
    Workload("Free text, greedy", QUESTIONS, 0, 0.97),
    # A small model repeats itself less when it samples, which leaves the least to guess.
    Workload("Free text, temperature 0.8", QUESTIONS, 0.8, 0.97),
)


@dataclass(frozen=True)
class Answer:
    tokens: list[int]
    seconds: float  # From the first token to the last, at the client.


def time_answer(server: Server, prompt: str, temperature: float) -> Answer:
    tokens: list[int] = []
    arrivals = []
    for message in start(
        server,
        messages=[{"role": "user", "content": prompt}],
        options={"max_tokens": MAX_TOKENS, "temperature": temperature, "seed": 1},
    ):
        if message.tokens:
            arrivals.append(time.perf_counter())
            tokens += [token.id for token in message.tokens]
    return Answer(tokens, arrivals[-1] - arrivals[0])


def decode_rate(answers: list[Answer]) -> float:
    return sum(len(a.tokens) - 1 for a in answers) / sum(a.seconds for a in answers)


def count_guesses(server: Server) -> tuple[float, float]:
    """The tokens that were drafted so far, and those that were accepted."""
    page = scrape(server)
    return (
        page.total("lockstep_speculation_drafted_tokens_total"),
        page.total("lockstep_speculation_accepted_tokens_total"),
    )


def measure_workload(workload: Workload, off: Server, on: Server, rounds: int) -> list[str]:
    say(f"speculation: {workload.name}")
    before = count_guesses(on)
    plain_rates, drafting_rates = [], []
    for round_number in range(rounds):
        plain: list[Answer] = []
        drafting: list[Answer] = []
        turns = [(off, plain), (on, drafting)]
        for index, prompt in enumerate(workload.prompts):
            for server, answers in turns if (round_number + index) % 2 else reversed(turns):
                answers.append(time_answer(server, prompt, workload.temperature))
            if plain[-1].tokens != drafting[-1].tokens:
                raise BenchError(f"speculation changed the answer to {prompt!r}")
        plain_rates.append(decode_rate(plain))
        drafting_rates.append(decode_rate(drafting))
    drafted, accepted = (
        (total - earlier) / rounds for total, earlier in zip(count_guesses(on), before, strict=True)
    )
    gains = [a / b for a, b in zip(drafting_rates, plain_rates, strict=True)]
    return [
        workload.name,
        str(sum(len(answer.tokens) for answer in plain)),
        f"{accepted:.0f} of {drafted:.0f}",
        cell(plain_rates, ".0f"),
        cell(drafting_rates, ".0f"),
        *judged(gains, ".2f", workload.target),
    ]


def measure_speculation(threads: int, rounds: int) -> None:
    """Prints the decode rates of one stream through two servers, which take turns."""
    with (
        cpu_server(DEFAULT_MODEL, threads) as off,
        cpu_server(DEFAULT_MODEL, threads, "--speculate=ngram") as on,
    ):
        for server in (off, on):
            time_answer(server, "Hello.", 0)
        rows = [measure_workload(workload, off, on, rounds) for workload in WORKLOADS]
    print(f"{DEFAULT_MODEL} through `lockstep serve`, with equal tokens on and off.\n")
    header = ["Answer", "Tokens", "Guesses accepted", "Off, tokens/s", "On, tokens/s", "On / off"]
    print_table([*header, "Target"], rows)
