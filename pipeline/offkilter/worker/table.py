"""A Faust table whose changelog is written in transactions and restored read-committed.

Faust's own sends each write at once and unchecked, and restores aborted records too.
"""

from collections import defaultdict
from typing import Any

import faust
from faust.tables.manager import TableManager
from faust.tables.recovery import Recovery

from offkilter.kafka.delivery import Record
from offkilter.worker.shelves import Shelf, Shelves, partition_of


class StateTable(faust.Table[str, bytes]):
    """Keys start with their partition's number and a slash."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._unsent: dict[int, list[Record]] = defaultdict(list)
        self._shelves = self.data.data = Shelves()

    def on_key_set(self, key: str, value: bytes | None) -> None:
        partition = partition_of(key)
        topic = self.changelog_topic.get_topic_name()
        self._unsent[partition].append(Record(topic, key.encode(), value, partition))

    def on_key_del(self, key: str) -> None:
        self.on_key_set(key, None)

    def take_changes(self, partition: int) -> list[Record]:
        """The changelog records of the partition's writes, for its next transaction."""
        return self._unsent.pop(partition, [])

    def restore(self, partition: int, shelf: Shelf) -> None:
        self._shelves.by_partition[partition] = shelf

    def forget(self) -> None:
        """Drop everything, since another worker may now change it."""
        self._shelves.clear()
        self._unsent.clear()


class _NoRecovery(Recovery):
    def add_active(self, *_: Any) -> None:
        """Each partition's owner restores it, after fencing the former one."""


class OwnerRestoredTables(TableManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._recovery = _NoRecovery(self.app, self, beacon=self.beacon, loop=self.loop)
