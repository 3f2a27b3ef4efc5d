"""How state entries are laid out as keys and values.

An entry is MessagePack, cut into chunks that each fit in a Kafka record. A chunk's key is
`PARTITION/CHUNK/NAME`. The first chunk starts with the format (one byte) and the number of chunks
(three bytes).
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import TypeVar

import msgspec

from offkilter.errors import InputError
from offkilter.protocol.state import Progress, SourceOffsets, StateSchema, StoredAsset

FORMAT = 2
CHUNK_BYTES = 500_000  # This is well within Kafka's default limit on a record.

Entry = TypeVar("Entry")


class StateCodec:
    """Reads and writes one partition's entries in a key-value table."""

    def __init__(self, table: MutableMapping[str, bytes], partition: int) -> None:
        self._table, self._partition = table, partition

    def progress(self) -> Progress | None:
        return self._get("progress", Progress)

    def source_offsets(self) -> SourceOffsets:
        return self._get("routed", SourceOffsets) or []

    def asset(self, name: str) -> StoredAsset | None:
        return self._get(f"asset/{name}", StoredAsset)

    def assets(self, keys: Iterable[str]) -> Iterator[tuple[str, StoredAsset]]:
        """Yield the partition's assets among these keys of the table."""
        prefix = self._key("asset/", 0)
        for name in [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]:
            if asset := self.asset(name):
                yield name, asset

    def schema(self, identity: str) -> StateSchema:
        if found := self._get(f"model/{identity}", StateSchema):
            return found
        raise self._damaged(f"model/{identity}", "it is missing")

    def set_progress(self, progress: Progress) -> None:
        self._set("progress", progress)

    def set_source_offsets(self, offsets: SourceOffsets) -> None:
        self._set("routed", offsets)

    def set_asset(self, name: str, asset: StoredAsset) -> None:
        self._set(f"asset/{name}", asset)

    def set_schema(self, schema: StateSchema) -> None:
        if self._key(name := f"model/{schema.identity}", 0) not in self._table:
            self._set(name, schema)

    def _key(self, name: str, chunk: int) -> str:
        return f"{self._partition}/{chunk}/{name}"

    def _get(self, name: str, kind: type[Entry]) -> Entry | None:
        if (first := self._table.get(self._key(name, 0))) is None:
            return None
        if first and first[0] > FORMAT:
            raise InputError(
                f"the group's stored state has format {first[0]}, and this Offkilter reads up to "
                f"{FORMAT}: upgrade Offkilter, or start afresh with another --group"
            )
        try:
            later = [self._table[self._key(name, chunk)] for chunk in range(1, _chunk_count(first))]
            return msgspec.msgpack.decode(b"".join([first[4:], *later]), type=kind)
        except (KeyError, ValueError) as error:
            raise self._damaged(name, repr(error)) from error

    def _set(self, name: str, entry: object) -> None:
        packed = msgspec.msgpack.encode(entry)
        chunks = [packed[at : at + CHUNK_BYTES] for at in range(0, len(packed), CHUNK_BYTES)]
        chunks[0] = bytes([FORMAT]) + len(chunks).to_bytes(3) + chunks[0]
        for number, chunk in enumerate(chunks):
            self._table[self._key(name, number)] = chunk
        # The entry may have had more chunks before.
        for number in itertools.count(len(chunks)):
            if self._key(name, number) not in self._table:
                break
            del self._table[self._key(name, number)]

    def _damaged(self, name: str, how: str) -> InputError:
        return InputError(
            f"the group's stored {name!r} in partition {self._partition} is damaged ({how}): "
            "start afresh with another --group"
        )


def partition_of(key: str) -> int:
    return int(key.partition("/")[0])


def completed_entry(key: str, chunks: Mapping[str, bytes]) -> tuple[int, str, list[str]] | None:
    """If this key is an entry's last, return the entry's partition, its name and all its keys."""
    partition, chunk, name = key.split("/", 2)
    if int(chunk) + 1 != _chunk_count(chunks.get(f"{partition}/0/{name}", b"")):
        return None
    keys = [f"{partition}/{number}/{name}" for number in range(int(chunk) + 1)]
    return (int(partition), name, keys) if all(key in chunks for key in keys) else None


def _chunk_count(first_chunk: bytes) -> int:
    return int.from_bytes(first_chunk[1:4])
