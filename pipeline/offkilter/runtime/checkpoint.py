"""Decides which assets each transaction stores."""

from collections.abc import Iterable

from offkilter.runtime.assets import AssetCache

CHECKPOINT_BYTES = 2_000_000  # In one transaction, so that an alert never waits behind much state.


class Checkpointer:
    """Owns the names of a partition's assets that are waiting to be stored.

    An *urgent* asset goes into the very next transaction, since what happened to it would not
    happen again in a replay, or would be published twice. The others are stored a few at a time.
    """

    def __init__(self, assets: AssetCache, replay_from: int) -> None:
        self._assets = assets
        self._urgent: set[str] = set()
        self._queued: set[str] = set()
        self._began_at = replay_from
        self.replay_from = replay_from  # Every stored asset covers the readings before this.

    @property
    def is_running(self) -> bool:
        return bool(self._queued)

    def store_urgently(self, names: Iterable[str]) -> None:
        self._urgent.update(names)

    def store_soon(self, names: Iterable[str]) -> None:
        self._queued.update(names)

    def begin(self, position: int) -> None:
        """Queue every changed asset. Once they are all stored, a replay can start from here."""
        self._queued, self._began_at = self._assets.dirty(), position

    def store_next(self, position: int) -> None:
        """Store the urgent assets, and the next few of the queued ones."""
        due, budget = self._urgent, CHECKPOINT_BYTES
        while self._queued and budget > 0:
            due.add(name := self._queued.pop())
            budget -= self._assets.snapshot_bytes(name)
        self._store(due, position)

    def store_all(self, position: int) -> None:
        self.begin(position)
        self._store(self._queued | self._urgent, position)

    def _store(self, names: set[str], position: int) -> None:
        self._assets.store(names, position)
        self._queued -= names
        self._urgent = set()
        if not self._queued:
            self.replay_from = self._began_at
