"""What one input partition keeps in the state table, and so in its changelog partition."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import NamedTuple, TypeVar

import msgspec

from offkilter.engine.carry import Blueprint
from offkilter.engine.status import Status
from offkilter.errors import InputError

FORMAT = 1
PIECE_BYTES = 500_000  # well within Kafka's default limit on a record


class Rollout(NamedTuple):
    pattern: str  # of assets
    version: str


class Progress(msgspec.Struct):
    """How far the partition's committed work goes."""

    topic: str
    routes: list[Rollout]  # the models that its worker was started with
    published: int  # every event and dead letter from before this offset is out
    replay_from: int  # every asset's stored state covers at least the readings before this
    promoted: list[Rollout] = []  # the oldest first
    refusal: tuple[str, str] | None = None  # the latest command that was refused, and why


class StoredAsset(msgspec.Struct):
    model: str  # its blueprint's identity; empty if the asset has only been admitted
    offset: int  # the state covers the asset's readings before this offset
    status: Status
    watched: bool  # a new owner needs it in memory, even if no reading comes
    state: bytes


Routed = list[tuple[str, int, int]]  # topic, partition, and the first offset not yet re-keyed
Entry = TypeVar("Entry")


class Stored:
    """Entries as MessagePack, in pieces. The first piece starts with the format and their count."""

    def __init__(
        self,
        table: MutableMapping[str, bytes],
        partition: int,
        keys: Callable[[], Iterable[str]] | None = None,
    ) -> None:
        """`keys` lists the partition's own, if the table is shared."""
        self._table, self._partition, self._keys = table, partition, keys or table.keys

    def progress(self) -> Progress | None:
        return self._get("progress", Progress)

    def routed(self) -> Routed:
        return self._get("routed", Routed) or []

    def asset(self, name: str) -> StoredAsset | None:
        return self._get(f"asset/{name}", StoredAsset)

    def assets(self) -> Iterator[tuple[str, StoredAsset]]:
        prefix = self._key("asset/", 0)
        for name in [key.removeprefix(prefix) for key in self._keys() if key.startswith(prefix)]:
            if asset := self.asset(name):
                yield name, asset

    def blueprint(self, identity: str) -> Blueprint:
        if found := self._get(f"model/{identity}", Blueprint):
            return found
        raise self._damaged(f"model/{identity}", "it is missing")

    def set_progress(self, progress: Progress) -> None:
        self._set("progress", progress)

    def set_routed(self, offsets: Routed) -> None:
        self._set("routed", offsets)

    def set_asset(self, name: str, asset: StoredAsset) -> None:
        self._set(f"asset/{name}", asset)

    def set_blueprint(self, blueprint: Blueprint) -> None:
        if self._key(name := f"model/{blueprint.identity}", 0) not in self._table:
            self._set(name, blueprint)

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
        try:
            later = [self._table[self._key(name, piece)] for piece in range(1, _count(first))]
            return msgspec.msgpack.decode(b"".join([first[4:], *later]), type=kind)
        except (KeyError, ValueError) as error:
            raise self._damaged(name, repr(error)) from error

    def _set(self, name: str, entry: object) -> None:
        packed = msgspec.msgpack.encode(entry)
        pieces = [packed[at : at + PIECE_BYTES] for at in range(0, len(packed), PIECE_BYTES)]
        pieces[0] = bytes([FORMAT]) + len(pieces).to_bytes(3) + pieces[0]
        for number, piece in enumerate(pieces):
            self._table[self._key(name, number)] = piece
        for number in itertools.count(len(pieces)):  # what is left of a larger entry
            if self._key(name, number) not in self._table:
                break
            del self._table[self._key(name, number)]

    def _damaged(self, name: str, how: str) -> InputError:
        return InputError(
            f"the group's stored {name!r} in partition {self._partition} is damaged ({how}): "
            "start afresh with another --group"
        )


def last_piece_of(key: str, pieces: Mapping[str, bytes]) -> tuple[int, str, list[str]] | None:
    """If this key completes an entry among `pieces`: its partition, its name and all its keys."""
    partition, piece, name = key.split("/", 2)
    if int(piece) + 1 != _count(pieces.get(f"{partition}/0/{name}", b"")):
        return None
    keys = [f"{partition}/{number}/{name}" for number in range(int(piece) + 1)]
    return (int(partition), name, keys) if all(key in pieces for key in keys) else None


def _count(first_piece: bytes) -> int:
    return int.from_bytes(first_piece[1:4])
