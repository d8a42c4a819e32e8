"""Finds a peer's best settings by trial, and remembers them for this processor."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tests.bench.measurements import processor, say

Settings = dict[str, str]


def best_settings(
    cache: Path,
    subject: str,
    threads: int,
    choices: Mapping[str, Sequence[str]],
    speed: Callable[[Settings], float],
) -> Settings:
    """Starts from each setting's first value, and keeps every single change that is faster.

    `subject` names the peer, its version, the shape and the work. Each trial is remembered, so a
    search that was interrupted goes on where it stopped.
    """
    file = cache / "trials" / f"{subject}, {processor()}, {threads} threads.json".replace("/", " ")
    file.parent.mkdir(parents=True, exist_ok=True)
    known: dict[str, float] = json.loads(file.read_text()) if file.exists() else {}

    def remembered_speed(settings: Settings) -> float:
        key = " ".join(f"{name}={value}" for name, value in settings.items())
        if key not in known:
            known[key] = speed(settings)
            say(f"{subject}: {known[key]:.1f} with {key}")
            file.write_text(json.dumps(known, indent=1))
        return known[key]

    best = {name: values[0] for name, values in choices.items()}
    for name, values in choices.items():
        if len(values) > 1:
            best = max((best | {name: value} for value in values), key=remembered_speed)
    return best
