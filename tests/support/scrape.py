"""Reads a /metrics page. promtool, not this, is the judge of its format."""

import json
import re
from dataclasses import dataclass

from tests.support.cluster import Server
from tests.support.http_clients import get

SAMPLE = re.compile(r"^([\w:]+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)
LABEL = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*")')


@dataclass
class Sample:
    name: str
    labels: dict[str, str]
    value: float


class Scrape:
    def __init__(self, text: str) -> None:
        self.text = text
        self.types: dict[str, str] = dict(re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE))
        self.samples = [
            Sample(name, {k: json.loads(v) for k, v in LABEL.findall(labels)}, float(value))
            for name, labels, value in SAMPLE.findall(text)
        ]

    def matching(self, name: str, **labels: str) -> list[Sample]:
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def total(self, name: str, **labels: str) -> float:
        """The sum of the series that have `labels`. There must be one."""
        samples = self.matching(name, **labels)
        assert samples, f"no series {name} has {labels}"
        return sum(sample.value for sample in samples)

    def by(self, name: str, label: str) -> dict[str, float]:
        """As PromQL's `sum by (label) (name)`."""
        values = {sample.labels[label] for sample in self.matching(name)}
        return {value: self.total(name, **{label: value}) for value in values}


def scrape(server: Server) -> Scrape:
    reply = get(server, "/metrics")
    assert reply.status == 200, reply.body
    return Scrape(reply.body.decode())
