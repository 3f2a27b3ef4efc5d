"""One input partition's work, and what of it must be committed together. No I/O.

An event is committed with the state of its asset, so no restart can raise it again or lose it.
Other assets are stored a few at a time; a new owner catches them up by reading their rows again.
"""

import logging
from collections.abc import Sequence
from typing import Protocol

import msgspec
import numpy as np

from offkilter.engine.engine import Engine
from offkilter.engine.events import CLOSED_TYPE, Event, closing
from offkilter.errors import InputError
from offkilter.kafka.delivery import Record
from offkilter.readings.columns import Array, Readings
from offkilter.readings.messages import ReadingDecoder
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.stored import PIECE_BYTES, Progress, Stored, StoredAsset

log = logging.getLogger(__name__)

CHECKPOINT_BYTES = 2_000_000  # per transaction, so that an alert never waits behind much state
_UNKEYED = "the record has no key, so its asset may be spread over partitions: key it by asset"


class Consumed(Protocol):
    offset: int
    key: bytes | None
    value: bytes | None


class Partition:
    def __init__(
        self,
        number: int,
        settings: WorkerSettings,
        engine: Engine,
        stored: Stored,
        *,
        first_offset: int,
        needs_keys: bool,
    ) -> None:
        """Carry on from what is stored, or else from `first_offset`."""
        self.number = number
        self._settings, self._engine, self._stored = settings, engine, stored
        self._needs_keys = needs_keys
        self._decode = ReadingDecoder(engine.trained.sensors)

        model = engine.trained.version
        progress = stored.progress() or Progress(settings.input, model, first_offset, first_offset)
        if progress.topic != settings.input:
            raise InputError(
                f"the group {settings.group} holds state for the topic {progress.topic}: "
                f"use another --group for {settings.input}"
            )
        if progress.model != model:
            log.warning("partition %d: the model is new, so its assets start afresh", number)
            progress = Progress(settings.input, model, progress.published, progress.published)
        self.progress = progress  # as of the last `prepare_commit`
        self.position = progress.replay_from  # of the next record to process
        self.outbox: list[Record] = []

        self._resume_at: dict[str, int] = {}  # assets whose stored state is ahead of `position`
        self._open: dict[str, dict[str, Event]] = {}  # by asset and kind
        self._changed: set[str] = set()  # since they were last stored
        self._urgent: set[str] = set()  # those of them that have an event in the outbox
        self._checkpoint: set[str] = set()  # those of them that the checkpoint still has to store
        self._checkpoint_offset = self.position

    def process(self, records: Sequence[Consumed], end: int) -> None:
        """Score the records from `position` up to the offset `end`."""
        readings, source, refused = self._decode([record.value for record in records])
        wanted = np.ones(len(readings), bool)
        if self._needs_keys and not all([record.key for record in records]):  # noqa: C419 (faster)
            wanted = np.array([bool(records[index].key) for index in source], bool)
            refused |= dict.fromkeys(source[~wanted].tolist(), _UNKEYED)
        for index, reason in sorted(refused.items()):
            if records[index].offset >= self.progress.published:
                self._dead_letter(records[index], reason)

        self._recall(readings)
        if self.position < self.progress.published:
            wanted &= self._not_yet_learned(readings, [records[index].offset for index in source])
        if not wanted.all():
            readings = readings.take(wanted)
        for event in self._engine.step(readings).events:
            self._publish(event)
        self._changed.update(readings.assets)
        self.position = end

    def begin_checkpoint(self) -> None:
        """Store every changed asset, over the next commits."""
        self._checkpoint, self._checkpoint_offset = set(self._changed), self.position

    @property
    def checkpointing(self) -> bool:
        return bool(self._checkpoint)

    def prepare_commit(self) -> list[Record]:
        """Write to the table and empty the outbox. Both must be committed in one transaction."""
        room = max(1, CHECKPOINT_BYTES // self._engine.fleet.bytes_per_asset)
        due = self._urgent | {
            self._checkpoint.pop() for _ in range(min(room, len(self._checkpoint)))
        }
        model, assets = self.progress.model, list(due)
        for asset, state in zip(assets, self._engine.fleet.dump(assets), strict=True):
            offset = max(self.position, self._resume_at.get(asset, 0))
            incidents = list(self._open.get(asset, {}).values())
            self._stored.set_asset(asset, StoredAsset(model, offset, incidents, state))
        self._changed -= due
        self._checkpoint -= due

        progress = msgspec.structs.replace(
            self.progress,
            published=max(self.progress.published, self.position),
            replay_from=self.progress.replay_from if self._checkpoint else self._checkpoint_offset,
        )
        if progress != self.progress or due:
            self._stored.set_progress(progress)
        records, self.outbox, self._urgent, self.progress = self.outbox, [], set(), progress
        return records

    def _recall(self, readings: Readings) -> None:
        """Give the engine the stored state of assets that it has not met."""
        fleet, states = self._engine.fleet, {}
        for index in fleet.strangers(readings.assets):
            name = readings.assets[index]
            if (stored := self._stored.asset(name)) is None:
                continue
            if stored.model == self.progress.model:
                states[name] = stored.state
                if stored.offset > self.position:
                    self._resume_at[name] = stored.offset
                for event in stored.open_incidents:
                    self._open.setdefault(name, {})[event.data.kind] = event
            else:  # this model cannot end another's incidents; it opens its own if they persist
                for event in stored.open_incidents:
                    self._publish(closing(event, int(readings.time[readings.asset == index][0])))
        fleet.load(states)

    def _not_yet_learned(self, readings: Readings, offsets: list[int]) -> Array:
        resume_at = np.array([self._resume_at.get(name, 0) for name in readings.assets], np.int64)
        return np.array(offsets, np.int64) >= resume_at[readings.asset]

    def _publish(self, event: Event) -> None:
        asset = event.subject
        incidents = self._open.setdefault(asset, {})
        incidents[event.data.kind] = event
        if event.type == CLOSED_TYPE:
            del incidents[event.data.kind]
        self._urgent.add(asset)
        headers = [("content-type", "application/cloudevents+json")]
        value = msgspec.json.encode(event)
        self.outbox.append(Record(self._settings.output, asset.encode(), value, headers=headers))

    def _dead_letter(self, record: Consumed, reason: str) -> None:
        headers = {
            "reason": reason[:1000],
            "topic": self._settings.input,
            "partition": str(self.number),
            "offset": str(record.offset),
        }
        key, value = record.key, record.value
        if len(key or b"") + len(value or b"") > 2 * PIECE_BYTES:  # no room for the headers
            key, value = key and key[:1000], value and value[:PIECE_BYTES]
            headers["truncated"] = "true"
        letter = Record(self._settings.dead_letters, key, value, headers=list(headers.items()))
        self.outbox.append(letter)
