"""What a group knows, read from its changelog by anyone but a worker."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from confluent_kafka import Message

from offkilter.engine.carry import Blueprint
from offkilter.engine.status import Status
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.follow import follow
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.stored import Progress, Stored, last_piece_of


class Entry(NamedTuple):
    partition: int
    model: str  # a blueprint's identity; empty until the asset's state is first stored
    status: Status


class Census:
    def __init__(self) -> None:
        self.progress: dict[int, Progress] = {}  # by partition
        self.blueprints: dict[str, Blueprint] = {}  # by identity
        self.assets: dict[str, Entry] = {}
        self._pieces: dict[str, bytes] = {}  # of entries that are not whole yet

    def take(self, message: Message) -> str | None:
        """Returns the asset that the changelog record was about, if any."""
        key, value = (message.key() or b"").decode(errors="replace"), message.value()
        if value is None:
            return None
        self._pieces[key] = value
        if (whole := last_piece_of(key, self._pieces)) is None:
            return None
        partition, name, keys = whole
        stored = Stored({key: self._pieces.pop(key) for key in keys}, partition)
        kind, _, subject = name.partition("/")
        if kind == "progress" and (progress := stored.progress()):
            self.progress[partition] = progress
        elif kind == "model":
            self.blueprints[subject] = stored.blueprint(subject)
        elif kind == "asset" and (asset := stored.asset(subject)):
            self.assets[subject] = Entry(partition, asset.model, asset.status)
            return subject
        return None


def follow_statuses(
    cluster: Cluster, group: str, stopped: Callable[[], bool] = lambda: False
) -> Iterator[tuple[str, Status]]:
    """Each asset's status, from the beginning and then as it is stored again."""
    census = Census()
    for message in follow(cluster, WorkerSettings(group=group).changelog, stopped):
        if name := census.take(message):
            yield name, census.assets.pop(name).status
