"""What a loader needs of a graph that is spread over several ranks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from graphbolt._graph.graph import Graph
from graphbolt._graph.options import HopOptions
from graphbolt._graph.types import Fanouts, Types

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")


class Collective(ABC):
    """A graph whose calls every rank has to make, in the same order."""

    _types: Types

    @property
    @abstractmethod
    def feature_names(self) -> list[str]: ...

    @abstractmethod
    def sample_blocks(
        self, seeds: Any, fanouts: Fanouts, **options: "Unpack[HopOptions]"
    ) -> Any: ...

    @abstractmethod
    def sample_subgraph(
        self, seeds: Any, fanouts: Fanouts, **options: "Unpack[HopOptions]"
    ) -> Any: ...

    @abstractmethod
    def fetch(self, nodes: Any, names: Sequence[str] | None = None) -> dict[str, Any]: ...

    @abstractmethod
    def _gather(self, value: T) -> list[T]:
        """Each rank's ``value``."""

    @abstractmethod
    def _submit(self, work: Callable[[int], T], position: int) -> Future[T]:
        """Queues work on the thread that makes the graph's calls."""


Source: TypeAlias = Graph | Collective
