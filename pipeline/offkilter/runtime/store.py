"""The local copy of the changelog. It is on disk, so that idle assets take no memory."""

import sqlite3
from collections.abc import Iterable, Iterator, MutableMapping

from offkilter.kafka.delivery import Record
from offkilter.protocol.changelog import partition_of

_PUT = "REPLACE INTO entries VALUES (?, ?)"
_DELETE = "DELETE FROM entries WHERE key = ?"


class SqliteStore(MutableMapping[str, bytes]):
    """Owns a temporary database for each restored partition, and the writes not yet committed.

    A key starts with the number of its partition.
    """

    def __init__(self, changelog_topic: str) -> None:
        self._topic = changelog_topic
        self._databases: dict[int, sqlite3.Connection] = {}
        self._changes: dict[int, list[Record]] = {}

    def restore(
        self, partition: int, changelog: Iterable[tuple[bytes | None, bytes | None]]
    ) -> None:
        """Keep the latest value of each key. Other partitions may be in use meanwhile."""
        # The file has no name, so not even a kill leaves it behind.
        database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB)")
        for key, value in changelog:
            name = (key or b"").decode()
            database.execute(*((_DELETE, [name]) if value is None else (_PUT, [name, value])))
        self._databases[partition], self._changes[partition] = database, []

    def close(self, partition: int) -> None:
        """Drop a partition, since another worker may now change it."""
        if database := self._databases.pop(partition, None):
            database.close()
            del self._changes[partition]

    def take_changes(self, partition: int) -> list[Record]:
        """Return the changelog records of the partition's writes since the last call."""
        changes, self._changes[partition] = self._changes[partition], []
        return changes

    def keys_of(self, partition: int) -> list[str]:
        return [key for (key,) in self._databases[partition].execute("SELECT key FROM entries")]

    def __getitem__(self, key: str) -> bytes:
        for (value,) in self._execute("SELECT value FROM entries WHERE key = ?", key).fetchall():
            return bytes(value)
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return bool(self._execute("SELECT 1 FROM entries WHERE key = ?", str(key)).fetchall())

    def __setitem__(self, key: str, value: bytes) -> None:
        self._execute(_PUT, key, value)
        self._log(key, value)

    def __delitem__(self, key: str) -> None:
        if not self._execute(_DELETE, key).rowcount:
            raise KeyError(key)
        self._log(key, None)

    def __iter__(self) -> Iterator[str]:
        return (key for partition in list(self._databases) for key in self.keys_of(partition))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _execute(self, statement: str, key: str, *values: bytes) -> sqlite3.Cursor:
        return self._databases[partition_of(key)].execute(statement, [key, *values])

    def _log(self, key: str, value: bytes | None) -> None:
        partition = partition_of(key)
        self._changes[partition].append(Record(self._topic, key.encode(), value, partition))
