"""The operator's end of a command: find the asset, send the command, and see that it was obeyed."""

import getpass
import math
import time
import uuid
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from offkilter.data.layout import listed
from offkilter.engine.trained import Trained
from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.delivery import Record, deliver
from offkilter.kafka.follow import catch_up
from offkilter.worker.census import Census, Entry
from offkilter.worker.commands import HEADER, Action, Command
from offkilter.worker.models import fits, model_records, try_out
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.stored import Progress, Rollout
from offkilter.worker.topics import ROOMY


class Commander:
    """Each method that sends a command returns whether it was obeyed within `patience` seconds."""

    def __init__(self, cluster: Cluster, group: str, patience: float = 0) -> None:
        self._cluster, self._settings = cluster, WorkerSettings(group=group)
        self._patience, self._deadline = patience, math.inf
        self.census = Census()
        self._partitions = cluster.partitions(self._settings.changelog)
        self._changes = catch_up(
            cluster, self._settings.changelog, lambda: time.monotonic() > self._deadline
        )
        while self._partitions and (message := next(self._changes)) is not None:
            self.census.take(message)
        if not self.census.progress:
            raise InputError(f"no worker of the group {group!r} has run here: check --group")

    @property
    def progress(self) -> Progress:
        """Of one partition. All have the same topic and models."""
        return self.census.progress[min(self.census.progress)]

    def find(self, asset: str) -> Entry:
        if asset not in self.census.assets:
            known = listed(sorted(self.census.assets)) or "none yet"
            raise InputError(f"there is no asset {asset!r}; the group has {known}")
        return self.census.assets[asset]

    def control(self, action: Action, asset: str, **details: Any) -> bool:
        return self._send(_command(action, asset, **details), [self.find(asset).partition])

    def promote(self, trained: Trained, pattern: str) -> bool:
        matched = {n: e for n, e in self.census.assets.items() if fnmatchcase(n, pattern)}
        if not matched and pattern != "*":
            raise InputError(f"no asset matches {pattern!r}: see `offkilter asset status`")
        for name, entry in matched.items():
            served = self.census.blueprints.get(entry.model)
            if served and not fits(trained, served.sensors):
                raise InputError(
                    f"the model's sensors are {listed(trained.sensors)}, and those of {name!r} are "
                    f"{listed(served.sensors)}: choose assets that fit with --assets"
                )
        try_out(trained, "cpu")
        topic = self._settings.models
        self._cluster.ensure_topic(topic, 1, cleanup_policy="compact", **ROOMY)
        deliver(self._cluster, model_records(trained, topic))
        command = _command("promote", pattern, version=trained.version)
        return self._send(command, range(self._partitions))

    def latest_promotion(self, pattern: str | None) -> Rollout:
        promoted = [r for progress in self.census.progress.values() for r in progress.promoted]
        for rollout in reversed(self.progress.promoted or promoted):
            if pattern in (None, rollout.pattern):
                return rollout
        raise InputError("there is no such promotion to roll back: see `offkilter model show`")

    def roll_back(self, rollout: Rollout) -> bool:
        command = _command("rollback", rollout.pattern, version=rollout.version)
        return self._send(command, range(self._partitions))

    def _send(self, command: Command, partitions: Iterable[int]) -> bool:
        key, value = command.subject.encode(), msgspec.json.encode(command)
        headers = [(HEADER, self._settings.group)]
        records: Sequence[Record] = [
            Record(self.progress.topic, key, value, number, headers) for number in partitions
        ]
        offsets = deliver(self._cluster, records)
        self._deadline = time.monotonic() + self._patience
        for message in self._changes:
            if message is not None:
                self.census.take(message)
            done = [
                progress
                for number, offset in offsets.items()
                if (progress := self.census.progress.get(number)) and progress.published > offset
            ]
            if len(done) == len(offsets):
                for refusal in (progress.refusal for progress in done):
                    if refusal and refusal[0] == command.id:
                        raise InputError(f"the workers refused it: {refusal[1]}")
                return True
        return False


def _command(action: Action, subject: str, **details: Any) -> Command:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = "unknown"
    return Command(uuid.uuid4().hex, action, subject, user, time.time_ns() // 1000, **details)
