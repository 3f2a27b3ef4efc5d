"""What all partitions of a worker share."""

import threading
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from offkilter.data.samples import Decoder
from offkilter.runtime.models import ModelRegistry
from offkilter.runtime.scorer import ScorerPool
from offkilter.runtime.settings import WorkerSettings
from offkilter.runtime.store import SqliteStore


@dataclass
class WorkerContext:
    """One thread scores and others commit, so all of them use this inside `exclusive`."""

    settings: WorkerSettings
    models: ModelRegistry
    decode: Decoder  # It decodes the input topics.
    store: SqliteStore
    table: MutableMapping[str, bytes]  # The store, as the host's table presents it.
    partition_counts: dict[str, int]  # Of each topic that is read.
    now: Callable[[], float]  # See `IdleWatermark.now`.
    cached_assets: int = 0  # How many assets are in memory, over all partitions.
    scorers: ScorerPool = field(init=False)

    def __post_init__(self) -> None:
        self.scorers = ScorerPool(self.settings.device)
        self._lock = threading.Lock()
        self._error: Exception | None = None

    @property
    def inputs(self) -> list[tuple[str, int]]:
        """Every partition of the input topics."""
        counts = self.partition_counts
        return [
            (topic, number) for topic in self.settings.inputs for number in range(counts[topic])
        ]

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Lock the state. After an error it may be half changed, so every later use fails too."""
        with self._lock:
            if self._error:
                raise self._error
            try:
                yield
            except Exception as error:
                self._error = error
                raise
