"""The table's entries, in temporary files, so that idle assets take no memory."""

import sqlite3
from collections.abc import Iterable, Iterator, MutableMapping

from confluent_kafka import Message

Shelf = sqlite3.Connection

_PUT = "REPLACE INTO entries VALUES (?, ?)"
_REMOVE = "DELETE FROM entries WHERE key = ?"


def shelve(changelog: Iterable[Message]) -> Shelf:
    """The latest value of each key. The file has no name, so not even a kill leaves it behind."""
    shelf = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    shelf.execute("PRAGMA journal_mode = OFF")
    shelf.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB)")
    for message in changelog:
        key, value = (message.key() or b"").decode(errors="replace"), message.value()
        if value is None:
            shelf.execute(_REMOVE, [key])
        else:
            shelf.execute(_PUT, [key, value])
    return shelf


def keys_on(shelf: Shelf) -> list[str]:
    return [key for (key,) in shelf.execute("SELECT key FROM entries")]


def partition_of(key: str) -> int:
    return int(key.partition("/")[0])


class Shelves(MutableMapping[str, bytes]):
    """A shelf for each partition. Keys start with their partition's number and a slash."""

    def __init__(self) -> None:
        self.by_partition: dict[int, Shelf] = {}

    def __getitem__(self, key: str) -> bytes:
        query = "SELECT value FROM entries WHERE key = ?"
        for (value,) in self._shelf(key).execute(query, [key]).fetchall():
            return bytes(value)
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        query = "SELECT 1 FROM entries WHERE key = ?"
        return bool(self._shelf(str(key)).execute(query, [key]).fetchall())

    def __setitem__(self, key: str, value: bytes) -> None:
        self._shelf(key).execute(_PUT, [key, value])

    def __delitem__(self, key: str) -> None:
        if not self._shelf(key).execute(_REMOVE, [key]).rowcount:
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        for shelf in self.by_partition.values():
            yield from keys_on(shelf)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def clear(self) -> None:
        while self.by_partition:
            self.by_partition.popitem()[1].close()

    def _shelf(self, key: str) -> Shelf:
        return self.by_partition[partition_of(key)]
