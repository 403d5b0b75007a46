"""What a loader needs of a graph that is spread over several ranks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

from graphbolt._graph.graph import Graph, as_graph
from graphbolt._graph.types import Counted

T = TypeVar("T")


class Collective(Counted, ABC):
    """A graph whose calls every rank has to make, in the same order."""

    _native: Any

    @property
    @abstractmethod
    def feature_names(self) -> list[str]: ...

    @abstractmethod
    def fetch(self, nodes: Any, names: Sequence[str] | None = None) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def _can_prefetch(self) -> bool:
        """Whether its messages may travel while the model's do."""

    @abstractmethod
    def _call_together(self, method: str, *arguments: Any) -> Any:
        """Calls a native method that every rank calls."""

    @abstractmethod
    def _gather(self, value: T) -> list[T]:
        """Each rank's ``value``."""

    @abstractmethod
    def _submit(self, work: Callable[[int], T], position: int) -> Future[T]:
        """Queues work on the thread that makes the graph's calls."""


Source: TypeAlias = Graph | Collective


def as_source(graph: Any) -> Source:
    return graph if isinstance(graph, Collective) else as_graph(graph)


def call(graph: Source, method: str, *arguments: Any) -> Any:
    """Calls a native method that both kinds of graph have."""
    if isinstance(graph, Collective):
        return graph._call_together(method, *arguments)
    return getattr(graph._native, method)(*arguments)
