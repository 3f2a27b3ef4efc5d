"""What a group of workers knows, read from its changelog."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from confluent_kafka import Message

from offkilter.kafka.cluster import Cluster
from offkilter.kafka.follow import follow
from offkilter.protocol.changelog import StateCodec, completed_entry
from offkilter.protocol.state import Progress, StateSchema
from offkilter.protocol.status import Status
from offkilter.protocol.topics import GroupTopics


class AssetEntry(NamedTuple):
    partition: int
    schema: str  # A schema's identity. It is empty until the asset's state is first stored.
    status: Status


class ChangelogView:
    """Owns the latest of each entry in the records that it has been given, without snapshots."""

    def __init__(self) -> None:
        self.progress: dict[int, Progress] = {}  # By partition.
        self.schemas: dict[str, StateSchema] = {}  # By identity.
        self.assets: dict[str, AssetEntry] = {}
        self._chunks: dict[str, bytes] = {}  # These are of entries that are not whole yet.

    def add(self, message: Message) -> str | None:
        """Take a changelog record. Return the asset that it was about, if any."""
        key, value = (message.key() or b"").decode(), message.value()
        if value is None:
            return None
        self._chunks[key] = value
        if (whole := completed_entry(key, self._chunks)) is None:
            return None
        partition, name, keys = whole
        codec = StateCodec({key: self._chunks.pop(key) for key in keys}, partition)
        kind, _, subject = name.partition("/")
        if kind == "progress" and (progress := codec.progress()):
            self.progress[partition] = progress
        elif kind == "model":
            self.schemas[subject] = codec.schema(subject)
        elif kind == "asset" and (asset := codec.asset(subject)):
            self.assets[subject] = AssetEntry(partition, asset.schema, asset.status)
            return subject
        return None


def follow_statuses(
    cluster: Cluster, topics: GroupTopics, stopped: Callable[[], bool] = lambda: False
) -> Iterator[tuple[str, Status]]:
    """Yield each asset's status from the beginning, and then each time that it is stored."""
    view = ChangelogView()
    for message in follow(cluster, topics.changelog, stopped):
        if name := view.add(message):
            yield name, view.assets.pop(name).status
