"""One input partition's work, and what of it must be committed together. No I/O.

An event is committed with the state of its asset, so no restart can raise it again or lose it.
Other assets are stored a few at a time; a new owner catches them up by reading their rows again.
"""

import logging
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from offkilter.engine.engine import Engine
from offkilter.engine.events import CLOSED_TYPE, Event, closing
from offkilter.errors import InputError
from offkilter.kafka.delivery import Record
from offkilter.readings.columns import Array, Readings
from offkilter.readings.messages import ReadingDecoder
from offkilter.worker.outbox import Consumed, Outbox
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.stored import Progress, Stored, StoredAsset, identity

log = logging.getLogger(__name__)

CHECKPOINT_BYTES = 2_000_000  # per transaction, so that an alert never waits behind much state
IDLE_CHECKPOINTS = 20  # an asset that is silent for this many leaves memory
_UNKEYED = "the record has no key, so its asset may be spread over partitions: key it by asset"
_CROWDED = "the asset is new and the worker is full: add workers, or raise --max-assets"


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
        room: Callable[[], int],
    ) -> None:
        """Carry on from what is stored, or else from `first_offset`.

        `room` says how many more assets the worker may hold.
        """
        self.number = number
        self._engine, self._stored = engine, stored
        self._needs_keys, self._room = needs_keys, room
        self._decode = ReadingDecoder(engine.trained.sensors)

        model = identity(engine)
        progress = stored.progress() or Progress(settings.input, model, first_offset, first_offset)
        if progress.topic != settings.input:
            raise InputError(
                f"the group {settings.group} holds state for the topic {progress.topic}: "
                f"use another --group for {settings.input}"
            )
        if progress.model != model:
            log.warning(
                "partition %d: its state is for the model %s, not %s, so its assets start afresh",
                *(number, progress.model, model),
            )
            progress = Progress(settings.input, model, progress.published, progress.published)
        self.progress = progress  # as of the last `prepare_commit`
        self.position = progress.replay_from  # of the next record to process
        self.outbox = Outbox(settings, number)

        self._held: dict[
            str, int
        ] = {}  # the engine's assets, and the checkpoint that last saw each
        self._resume_at: dict[str, int] = {}  # assets whose stored state is ahead of `position`
        self._open: dict[str, dict[str, Event]] = {}  # by asset and kind
        self._changed: set[str] = set()  # since they were last stored
        self._urgent: set[str] = set()  # those of them that have an event in the outbox
        self._checkpoint: set[str] = set()  # those of them that the checkpoint still has to store
        self._checkpoint_offset = self.position
        self._checkpoints = 0
        self._in_batch = False

    @property
    def assets_held(self) -> int:
        return len(self._held)

    @property
    def checkpointing(self) -> bool:
        return bool(self._checkpoint)

    def process(self, records: Sequence[Consumed], end: int) -> None:
        """Score the records from `position` up to the offset `end`."""
        published, self._in_batch = self.progress.published, True
        if self.position < published < end:
            repeated = sum(record.offset < published for record in records)
            self._process(records[:repeated], published)
            records = records[repeated:]
        self._process(records, end)
        self._in_batch = False

    def begin_checkpoint(self) -> None:
        """Store every changed asset, over the next commits. Idle ones stay only in the table."""
        self._checkpoint, self._checkpoint_offset = set(self._changed), self.position
        self._checkpoints += 1
        idle = [
            asset
            for asset, seen in self._held.items()
            if self._checkpoints - seen > IDLE_CHECKPOINTS
            and not (asset in self._changed or asset in self._open)
        ]
        if idle:
            self._engine.fleet.forget(idle)
            for asset in idle:
                del self._held[asset]
                self._resume_at.pop(asset, None)
            log.info("partition %d: evicted %d idle asset(s)", self.number, len(idle))

    def prepare_commit(self) -> list[Record]:
        """Write to the table and empty the outbox. Both must be committed in one transaction."""
        if self._in_batch:
            raise RuntimeError("scoring stopped half-way through a batch: no state can be trusted")
        room = max(1, CHECKPOINT_BYTES // self._engine.fleet.bytes_per_asset)
        due = self._urgent | {
            self._checkpoint.pop() for _ in range(min(room, len(self._checkpoint)))
        }
        model, assets = self.progress.model, list(due)
        for asset, state in zip(assets, self._engine.fleet.dump(assets), strict=True):
            offset = max(self.position, self._resume_at.get(asset, 0))
            incidents = list(self._open.get(asset, {}).values())
            self._stored.set_asset(asset, StoredAsset(model, offset, incidents, state))
            self._held[asset] = self._checkpoints
        self._changed -= due
        self._checkpoint -= due

        progress = msgspec.structs.replace(
            self.progress,
            published=max(self.progress.published, self.position),
            replay_from=self.progress.replay_from if self._checkpoint else self._checkpoint_offset,
        )
        if progress != self.progress or due:
            self._stored.set_progress(progress)
        self._urgent, self.progress = set(), progress
        return self.outbox.take()

    def _process(self, records: Sequence[Consumed], end: int) -> None:
        """The records have either all been published before, or none of them has."""
        repeating = self.position < self.progress.published
        readings, source, refused = self._decode([record.value for record in records])
        if self._needs_keys and not all([record.key for record in records]):  # noqa: C419 (faster)
            keyed = np.array([bool(records[index].key) for index in source], bool)
            refused |= dict.fromkeys(source[~keyed].tolist(), _UNKEYED)
            readings, source = readings.take(keyed), source[keyed]
        if unwelcome := self._meet_strangers(readings, repeating):
            welcome = ~np.isin(readings.asset, unwelcome)
            refused |= dict.fromkeys(source[~welcome].tolist(), _CROWDED)
            readings, source = readings.take(welcome), source[welcome]

        if repeating:
            offsets = [records[index].offset for index in source]
            readings = readings.take(self._not_yet_learned(readings, offsets))
        else:
            for index, reason in sorted(refused.items()):
                self.outbox.add_dead_letter(records[index], reason)
        for event in self._engine.step(readings).events:
            self._publish(event)
        self._changed.update(readings.assets)
        self.position = end

    def _meet_strangers(self, readings: Readings, repeating: bool) -> list[int]:
        """Recall or admit the assets that the engine lacks. Returns the indices of those refused.

        Admissions are stored, so a repeat takes the same readings whatever room there is by then.
        """
        fleet, model = self._engine.fleet, self.progress.model
        states, met, refused = {}, [], []
        for index in fleet.strangers(readings.assets):
            name = readings.assets[index]
            stored = self._stored.asset(name)
            if stored is None and (repeating or self._room() <= 0):
                refused.append(index)
                continue
            if stored is None or stored.model != model:
                # This model cannot end another's incidents; it opens its own if they persist.
                for event in stored.open_incidents if stored else []:
                    self._publish(closing(event, int(readings.time[readings.asset == index][0])))
                stored = StoredAsset(model, self.position, [], b"")
                self._stored.set_asset(name, stored)
            if stored.state:
                states[name] = stored.state
            if stored.offset > self.position:
                self._resume_at[name] = stored.offset
            if stored.open_incidents:
                self._open[name] = {event.data.kind: event for event in stored.open_incidents}
            self._held[name] = self._checkpoints
            met.append(name)
        if met:
            fleet.slots(met)
            fleet.load(states)
        return refused

    def _not_yet_learned(self, readings: Readings, offsets: list[int]) -> Array:
        resume_at = np.array([self._resume_at.get(name, 0) for name in readings.assets], np.int64)
        return np.array(offsets, np.int64) >= resume_at[readings.asset]

    def _publish(self, event: Event) -> None:
        asset = event.subject
        incidents = self._open.setdefault(asset, {})
        incidents[event.data.kind] = event
        if event.type == CLOSED_TYPE:
            del incidents[event.data.kind]
        if not incidents:
            del self._open[asset]
        self._urgent.add(asset)
        self.outbox.add_event(event)
