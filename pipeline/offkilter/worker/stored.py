"""What one input partition keeps in the state table, and so in its changelog partition."""

import hashlib
import itertools
from collections.abc import MutableMapping
from typing import TypeVar

import msgspec

from offkilter.engine.engine import Engine
from offkilter.engine.events import Event
from offkilter.errors import InputError

FORMAT = 1
PIECE_BYTES = 500_000  # well within Kafka's default limit on a record


class Progress(msgspec.Struct):
    """How far the partition's committed work goes."""

    topic: str
    model: str  # its `identity`
    published: int  # every event and dead letter from before this offset is out
    replay_from: int  # every asset's stored state covers at least the readings before this


class StoredAsset(msgspec.Struct):
    model: str
    offset: int  # the state covers the asset's readings before this offset
    open_incidents: list[Event]  # the latest event of each
    state: bytes  # empty if the asset has only been admitted


Entry = TypeVar("Entry", Progress, StoredAsset)


def identity(engine: Engine) -> str:
    """What stored state must match: the model, and how this Offkilter lays out its state."""
    arrays = engine.fleet.state._asdict()
    layout = [(name, array.dtype.descr, array.shape[1:]) for name, array in arrays.items()]
    return f"{engine.trained.version}-{hashlib.sha256(repr(layout).encode()).hexdigest()[:8]}"


class Stored:
    """Entries as MessagePack, in pieces. The first piece starts with the format and their count."""

    def __init__(self, table: MutableMapping[str, bytes], partition: int) -> None:
        self._table, self._partition = table, partition

    def progress(self) -> Progress | None:
        return self._get("progress", Progress)

    def asset(self, name: str) -> StoredAsset | None:
        return self._get(f"asset/{name}", StoredAsset)

    def set_progress(self, progress: Progress) -> None:
        self._set("progress", progress)

    def set_asset(self, name: str, asset: StoredAsset) -> None:
        self._set(f"asset/{name}", asset)

    def _key(self, name: str, piece: int) -> str:
        return f"{self._partition}/{piece}/{name}"

    def _get(self, name: str, kind: type[Entry]) -> Entry | None:
        if (first := self._table.get(self._key(name, 0))) is None:
            return None
        if first and first[0] != FORMAT:
            raise InputError(
                f"the group's stored state has format {first[0]}, and this Offkilter reads "
                f"{FORMAT}: upgrade Offkilter, or start afresh with another --group"
            )
        count = int.from_bytes(first[1:4])
        try:
            later: list[bytes] = [self._table[self._key(name, piece)] for piece in range(1, count)]
            return msgspec.msgpack.decode(b"".join([first[4:], *later]), type=kind)
        except (KeyError, ValueError) as error:
            raise InputError(
                f"the group's stored {name!r} in partition {self._partition} is damaged "
                f"({error!r}): start afresh with another --group"
            ) from error

    def _set(self, name: str, entry: Entry) -> None:
        packed = msgspec.msgpack.encode(entry)
        pieces = [packed[at : at + PIECE_BYTES] for at in range(0, len(packed), PIECE_BYTES)]
        pieces[0] = bytes([FORMAT]) + len(pieces).to_bytes(3) + pieces[0]
        for number, piece in enumerate(pieces):
            self._table[self._key(name, number)] = piece
        for number in itertools.count(len(pieces)):  # what is left of a larger entry
            if self._key(name, number) not in self._table:
                break
            del self._table[self._key(name, number)]
