"""The operator's end of a command: find the asset, send the command, and wait for its result."""

import getpass
import time
import uuid
import zlib
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import msgspec
from confluent_kafka import murmur2

from offkilter.control.view import AssetEntry, ChangelogView
from offkilter.data.layout import listed
from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.delivery import Record, deliver
from offkilter.kafka.follow import follow, read_committed
from offkilter.kafka.model_topic import publish_model
from offkilter.protocol.commands import HEADER, AssetCommand, BaseCommand, Promote, Rollback
from offkilter.protocol.state import Progress, Rollout
from offkilter.protocol.topics import GroupTopics

SomeCommand = TypeVar("SomeCommand", bound=BaseCommand)


class ControlClient:
    """Owns a view of the changelog's partitions that it has needed so far.

    Each method that sends a command returns whether it was carried out within `wait` seconds.
    """

    def __init__(self, cluster: Cluster, group: str, wait: float = 0) -> None:
        self._cluster, self._topics, self._wait = cluster, GroupTopics(group), wait
        self._partitions = range(cluster.partitions(self._topics.changelog))
        self._view = ChangelogView()
        self._positions: dict[int, int] = {}  # The next offset of each partition that was read.

    def read_all(self) -> ChangelogView:
        self._read(self._partitions)
        if not self._view.progress:
            group = self._topics.group
            raise InputError(f"no worker of the group {group!r} has run here: check --group")
        return self._view

    def any_progress(self) -> Progress:
        """Return one partition's progress. All have the same topic and models."""
        progress = self.read_all().progress
        return progress[min(progress)]

    def find(self, asset: str) -> AssetEntry:
        """Look first where the usual partitioners would put the asset, and only then everywhere."""
        if count := len(self._partitions):
            key = asset.encode()
            for partition in murmur2(key, count), zlib.crc32(key) % count:
                self._read([partition])
                if asset in self._view.assets:
                    return self._view.assets[asset]
        if asset not in (assets := self.read_all().assets):
            known = listed(sorted(assets)) or "none yet"
            raise InputError(f"there is no asset {asset!r}; the group has {known}")
        return assets[asset]

    def version_of(self, entry: AssetEntry) -> str | None:
        schema = self._view.schemas.get(entry.schema)
        return schema.version if schema else None

    def send_to_asset(self, command: AssetCommand) -> bool:
        partition = self.find(command.subject).partition
        return self._send(command, self._view.progress[partition].topic, [partition])

    def promote(
        self, pattern: str, version: str, sensors: Sequence[str], files: dict[str, bytes]
    ) -> bool:
        view = self.read_all()
        matched = {name: entry for name, entry in view.assets.items() if fnmatchcase(name, pattern)}
        if not matched and pattern != "*":
            raise InputError(f"no asset matches {pattern!r}: see `offkilter asset status`")
        for name, entry in matched.items():
            served = view.schemas.get(entry.schema)
            if served and set(sensors) != set(served.sensors):
                raise InputError(
                    f"the model's sensors are {listed(sensors)}, and those of {name!r} are "
                    f"{listed(served.sensors)}: choose assets that fit with --assets"
                )
        publish_model(self._cluster, self._topics, version, files)
        command = new_command(Promote, pattern, version=version)
        return self._send(command, self.any_progress().topic, self._partitions)

    def latest_promotion(self, pattern: str | None) -> Rollout:
        anywhere = [each for own in self.read_all().progress.values() for each in own.promoted]
        for rollout in reversed(self.any_progress().promoted or anywhere):
            if pattern in (None, rollout.pattern):
                return rollout
        raise InputError("there is no such promotion to roll back: see `offkilter model show`")

    def roll_back(self, rollout: Rollout) -> bool:
        command = new_command(Rollback, rollout.pattern, version=rollout.version)
        return self._send(command, self.any_progress().topic, self._partitions)

    def _read(self, partitions: Iterable[int]) -> None:
        unread = dict.fromkeys(set(partitions) - self._positions.keys(), 0)
        self._positions |= unread
        for message in read_committed(self._cluster, self._topics.changelog, unread):
            self._view.add(message)
            self._positions[message.partition() or 0] = (message.offset() or 0) + 1

    def _send(self, command: BaseCommand, topic: str, partitions: Iterable[int]) -> bool:
        key, value = command.subject.encode(), msgspec.json.encode(command)
        headers = [(HEADER, self._topics.group)]
        sent = deliver(self._cluster, [Record(topic, key, value, p, headers) for p in partitions])
        deadline = time.monotonic() + self._wait
        starts = {partition: self._positions[partition] for partition in sent}
        for message in follow(
            self._cluster, self._topics.changelog, lambda: time.monotonic() > deadline, starts
        ):
            self._view.add(message)
            done = [
                progress
                for partition, offset in sent.items()
                if (progress := self._view.progress.get(partition)) and progress.published > offset
            ]
            if len(done) == len(sent):
                for refusal in (progress.refusal for progress in done):
                    if refusal and refusal[0] == command.id:
                        raise InputError(f"the workers refused it: {refusal[1]}")
                return True
        return False


def new_command(kind: type[SomeCommand], subject: str, **details: Any) -> SomeCommand:
    """Make a command that is given now, by the user who runs this process."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = "unknown"
    now = time.time_ns() // 1000
    return kind(id=uuid.uuid4().hex, subject=subject, by=user, time=now, **details)
