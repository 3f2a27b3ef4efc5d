"""A Faust table whose changelog is written in transactions and restored read-committed.

Faust's own sends each write at once and unchecked, and restores aborted records too.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import faust
from confluent_kafka import Message
from faust.tables.manager import TableManager
from faust.tables.recovery import Recovery

from offkilter.kafka.delivery import Record


class StateTable(faust.Table[str, bytes]):
    """Keys start with their partition's number and a slash."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._unsent: dict[int, list[Record]] = defaultdict(list)

    def on_key_set(self, key: str, value: bytes) -> None:
        partition = _partition_of(key)
        topic = self.changelog_topic.get_topic_name()
        self._unsent[partition].append(Record(topic, key.encode(), value, partition))

    def take_changes(self, partition: int) -> list[Record]:
        """The changelog records of the partition's writes, for its next transaction."""
        return self._unsent.pop(partition, [])

    def restore(self, entries: dict[str, bytes]) -> None:
        self.data.update(entries)

    def forget(self) -> None:
        """Drop everything, since another worker may now change it."""
        self.data.data.clear()
        self._unsent.clear()


def latest_entries(changelog: Iterable[Message]) -> dict[str, bytes]:
    latest = {(message.key() or b"").decode(): message.value() for message in changelog}
    return {key: value for key, value in latest.items() if value is not None}


def _partition_of(key: str) -> int:
    return int(key.partition("/")[0])


class _NoRecovery(Recovery):
    def add_active(self, *_: Any) -> None:
        """Each partition's owner restores it, after fencing the former one."""


class OwnerRestoredTables(TableManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._recovery = _NoRecovery(self.app, self, beacon=self.beacon, loop=self.loop)
