"""The entries that each input partition keeps in the state table, and so in its changelog.

They are encoded by field name. A field whose name in the code differs from its stored name says
so, and a new field needs a default, so that entries of earlier releases still decode.
"""

import hashlib
from typing import NamedTuple

import msgspec

from offkilter.protocol.status import Status


class Rollout(NamedTuple):
    """A model's version, and the pattern of the assets that it is for."""

    pattern: str
    version: str


class Progress(msgspec.Struct):
    """How far a partition's committed work goes."""

    topic: str
    routes: list[Rollout]  # Its worker was started with these models.
    published: int  # Every event and dead letter from before this offset is out.
    replay_from: int  # Every asset's snapshot covers at least the readings before this offset.
    promoted: list[Rollout] = []  # The oldest comes first.
    refusal: tuple[str, str] | None = None  # The id of the latest refused command, and the reason.


class StateSchema(msgspec.Struct):
    """Enough of a model to read the snapshots that it left, even when the model itself is gone."""

    detector: str
    version: str
    sensors: list[str]
    centre: list[float]
    scale: list[float]
    step: int
    layout: str  # The snapshot's fields, described as in the header of a NumPy file.
    format: int = 1  # Format 1 did not store this field.

    @property
    def identity(self) -> str:
        """Two schemas with the same identity have the same model and the same layout."""
        return f"{self.version}-{hashlib.sha256(self.layout.encode()).hexdigest()[:8]}"


class StoredAsset(msgspec.Struct):
    schema: str = msgspec.field(name="model")  # Its identity; empty if there is no snapshot yet.
    offset: int  # The snapshot covers the asset's readings before this offset.
    status: Status
    is_active: bool = msgspec.field(name="watched")  # A new owner must load it at once.
    snapshot: bytes = msgspec.field(name="state")


SourceOffsets = list[tuple[str, int, int]]  # Topic, partition, and the next offset to repartition.
