"""What the benchmark asks of each contender."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, TypeVar, cast

from tests.bench.lines import Line
from tests.support.shapes import Shape

T = TypeVar("T")


class Peer(ABC):
    """An engine and its server. Making one costs nothing.

    A method that raises BenchError takes the peer, or that line of it, out of the run, and the
    report gives the reason.
    """

    name: str  # As the tables show it.
    key: str  # As --peers takes it.

    def __init__(self, cache: Path, threads: int) -> None:
        self.cache = cache
        self.threads = threads
        # What stays loaded from round to round goes in here, and must take no processor time while
        # it waits. It is closed when a shape is done.
        self.kept = ExitStack()
        self._kept_by_key: dict[Hashable, Any] = {}

    def keep(self, key: Hashable, start: Callable[[], AbstractContextManager[T]]) -> T:
        """What `start` gives, started only if `kept` does not hold it under `key` yet."""
        if key not in self._kept_by_key:
            self._kept_by_key[key] = self.kept.enter_context(start())
            self.kept.callback(self._kept_by_key.pop, key)
        return cast(T, self._kept_by_key[key])

    @abstractmethod
    def install(self) -> str:
        """Installs it in the cache unless it is there, and returns its version."""

    @abstractmethod
    def prepare(self, shape: Shape, line: Line) -> str:
        """Converts the weights and finds the best settings, once for all runs. Describes both."""

    @abstractmethod
    def measure(self, shape: Shape, line: Line) -> float:
        """Tokens a second of one warm run of a decode or prefill line."""

    @abstractmethod
    def server(self, shape: Shape) -> str:
        """The URL of a ready server of OpenAI's API, with 16-bit weights and no prefix cache."""
