"""One input partition's work, and what of it must be committed together.

An event is committed with the state of its asset, so no restart can raise it again or lose it. So
is whatever a command or the passing of time did to an asset. Other assets are stored a few at a
time; a new owner catches them up by reading their rows again.
"""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

import msgspec
import numpy as np

from offkilter.data.samples import Consumed, Decoder
from offkilter.engine.batch import REFUSED_STEPS, TAKEN_STEPS
from offkilter.engine.engine import Outcome
from offkilter.engine.events import Event
from offkilter.engine.ordering import LATE, REPEATED
from offkilter.errors import InputError
from offkilter.kafka.delivery import Record
from offkilter.worker import metrics
from offkilter.worker.assets import Assets
from offkilter.worker.commands import Command, addressee, audit, read_command
from offkilter.worker.intake import Intake
from offkilter.worker.models import Models
from offkilter.worker.obey import control_asset, roll_out
from offkilter.worker.outbox import Outbox
from offkilter.worker.scorer import Scorer
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.stored import Progress, Stored

log = logging.getLogger(__name__)

CHECKPOINT_BYTES = 2_000_000  # per transaction, so that an alert never waits behind much state
_LATE = "the reading came more than the grace period after later ones of its asset"
_offset, _headers = attrgetter("offset"), attrgetter("headers")


class Partition:
    def __init__(
        self,
        number: int,
        settings: WorkerSettings,
        models: Models,
        stored: Stored,
        *,
        decode: Decoder,
        first_offset: int,
        check_keys: bool,
        room: Callable[[], int],
        now: Callable[[], float],
    ) -> None:
        """Carry on from what is stored, or else from `first_offset`.

        `room` says how many more assets the worker may hold, and `now` how long it has listened.
        """
        self.number = number
        self._settings, self._models, self._stored = settings, models, stored
        self._decode, self._check_keys, self._now = decode, check_keys, now
        self._committed = stored.progress()
        self.progress = self._starting_point(first_offset)  # as of the last `prepare_commit`
        self.position = self.progress.replay_from  # of the next record to process
        self.outbox = Outbox(settings, number)
        self.assets = Assets(
            stored, lambda name: models.choose(name, self.progress.promoted), settings.device, room
        )
        self.open_incidents = self.assets.recall_watched(self.position, now())  # by kind
        self._urgent: set[str] = set()  # changed assets that the next commit must store
        self._checkpoint: set[str] = set()  # those that the checkpoint still has to store
        self._checkpoint_offset = self.position
        self._in_batch = False

    @property
    def checkpointing(self) -> bool:
        return bool(self._checkpoint)

    @property
    def has_waiting_rows(self) -> bool:
        return any(scorer.has_waiting_rows for scorer in self.assets.scorers.values())

    def process(self, records: Sequence[Consumed], end: int) -> None:
        """Score the records from `position` up to the offset `end`.

        After an UnavailableError, the same call may be made again.
        """
        records = records[bisect_left(records, self.position, key=_offset) :]
        if self.position < (published := self.progress.published) < end:
            self.process(records[: bisect_left(records, published, key=_offset)], published)
            return self.process(records, end)
        start = 0
        if any(map(_headers, records)):
            for index, record in enumerate(records):
                if record.headers and (group := addressee(record)) is not None:
                    self._score(records[start:index], record.offset)
                    self.position, start = record.offset + 1, index + 1
                    is_new = record.offset >= self.progress.published
                    if is_new and group == self._settings.group.encode():
                        self._obey(record)
        return self._score(records[start:], end)

    def heard_all_by(self, then: float) -> None:
        """Everything that Kafka had at that time has been processed: what is not here is late."""
        if self._repeating:
            return
        self._in_batch = True
        for scorer in self.assets.scorers.values():
            if outcome := scorer.flush(then):
                self._urgent.update(outcome.assets)
                self._hand_on(scorer, outcome)
            self._publish(scorer.notice_silence(then))
        self._in_batch = False

    def begin_checkpoint(self) -> None:
        """Store every changed asset, over the next commits."""
        self._checkpoint, self._checkpoint_offset = set(self.assets.changed), self.position
        if evicted := self.assets.evict_idle():
            log.info("partition %d: evicted %d idle asset(s)", self.number, evicted)

    def prepare_commit(self) -> list[Record]:
        """Write to the table and empty the outbox. Both must be committed in one transaction."""
        if self._in_batch:
            raise RuntimeError("scoring stopped half-way through a batch: no state can be trusted")
        due, room = self._urgent, CHECKPOINT_BYTES
        while self._checkpoint and room > 0:
            due.add(name := self._checkpoint.pop())
            room -= self.assets.held[name].engine.fleet.layout.itemsize
        self._store(due)
        self.progress = msgspec.structs.replace(
            self.progress,
            published=max(self.progress.published, self.position),
            replay_from=self.progress.replay_from if self._checkpoint else self._checkpoint_offset,
        )
        if self.progress != self._committed:
            self._stored.set_progress(self.progress)
            self._committed = self.progress
        return self.outbox.take()

    @property
    def _repeating(self) -> bool:
        return self.position < self.progress.published

    def _starting_point(self, first_offset: int) -> Progress:
        topic, routes = self._settings.scored, self._models.started_with
        progress = self._committed or Progress(topic, routes, first_offset, first_offset)
        if progress.topic != topic:
            raise InputError(
                f"the group {self._settings.group} holds state for the topic {progress.topic}: "
                f"use another --group for {topic}"
            )
        if progress.routes == routes:
            return progress
        # What other models have published must not be scored again.
        log.info("partition %d: its assets are carried over to the new model", self.number)
        return Progress(topic, routes, progress.published, progress.published)

    def _score(self, records: Sequence[Consumed], end: int) -> None:
        """The records have either all been published before, or none of them has."""
        if records:
            decoded, assets, now = self._decode(records), self.assets, self._now()
            self._in_batch, repeating = True, self._repeating
            intake = Intake(records, decoded, None if repeating else self.outbox)
            if self._check_keys:
                intake.check_keys()
            names = intake.samples.assets
            intake.refuse_assets(assets.meet(names, self.position, now, admit=not repeating))
            if repeating:
                names, asset = intake.samples.assets, intake.samples.asset
                intake = intake.take(assets.not_yet_learned(names, asset, intake.offsets))
            for scorer, own in self._by_scorer(intake):
                outcome = scorer.step(own.samples, own.offsets, now)
                self._hand_on(scorer, outcome)
                if not repeating:
                    fates = np.bincount(outcome.aligned.fate, minlength=3)
                    own.set_aside(outcome.aligned.fate == LATE, _LATE)
                    metrics.READINGS.inc(len(own.samples))
                    metrics.LATE.inc(fates[LATE])
                    metrics.REPEATED.inc(fates[REPEATED])
        self.position, self._in_batch = end, False

    def _by_scorer(self, intake: Intake) -> Iterable[tuple[Scorer, Intake]]:
        scorers = list(self.assets.scorers.values())
        if len(scorers) <= 1:
            return [(scorer, intake) for scorer in scorers]
        numbers = {scorer: number for number, scorer in enumerate(scorers)}
        of_asset = np.array([numbers[self.assets.held[name]] for name in intake.samples.assets])
        of_sample = of_asset[intake.samples.asset]
        return [(scorers[n], intake.take(of_sample == n)) for n in np.unique(of_asset)]

    def _hand_on(self, scorer: Scorer, outcome: Outcome) -> None:
        self.assets.changed.update(outcome.assets)
        self._checkpoint.update(scorer.started_or_stopped(outcome.slots))  # for their status
        self._publish(outcome.events)
        if not self._repeating:
            metrics.LATE.inc(self.outbox.add_ahead(outcome, scorer.engine.trained.sensors))
            metrics.TAKEN.inc(outcome.steps[TAKEN_STEPS])
            metrics.REFUSED.inc(outcome.steps[REFUSED_STEPS])
            self.outbox.add_scores(outcome)

    def _publish(self, events: Iterable[Event]) -> None:
        for event in events:
            action = event.type.rpartition(".")[2]
            self.open_incidents[event.data.kind] += (action == "opened") - (action == "closed")
            self.assets.changed.add(event.subject)
            self._urgent.add(event.subject)
            self.outbox.add_event(event)

    def _store(self, due: set[str]) -> None:
        self.assets.store(due, self.position)
        self._checkpoint -= due
        self._urgent = set()
        for scorer in self.assets.scorers.values():
            self.outbox.add_traces(scorer.tracer.take())

    def _obey(self, record: Consumed) -> None:
        try:
            command = read_command(record)
        except ValueError as error:
            self.outbox.add_dead_letter(record, f"the command cannot be read: {error}")
            return
        self._in_batch = True
        if command.is_rollout:
            self._change_models(command)
        else:
            self._control(command)
        self._in_batch = False

    def _control(self, command: Command) -> None:
        asset = command.subject
        if self.assets.meet([asset], self.position, self._now(), admit=False):
            self._refuse(command, "there is no such asset")
            return
        detail, events = control_asset(command, self.assets.held[asset].engine)
        self.outbox.add_event(audit(command, self.number, detail))
        self._publish(events)
        self.assets.changed.add(asset)
        self._urgent.add(asset)

    def _change_models(self, command: Command) -> None:
        """All assets are stored first, so that no reading is ever repeated under another model."""
        try:
            detail, promoted = roll_out(command, self.progress.promoted, self._models)
        except InputError as error:
            self._refuse(command, str(error))
            return
        self._store(set(self.assets.changed))
        self._checkpoint_offset = self.position
        self.progress = msgspec.structs.replace(self.progress, promoted=promoted)
        self.assets.recall_watched(self.position, self._now())
        self._store(set(self.assets.changed))
        log.info("partition %d: %s for %r", self.number, detail, command.subject)
        if self.number == 0:  # each partition has the command, and one event tells of it
            self.outbox.add_event(audit(command, self.number, detail))

    def _refuse(self, command: Command, reason: str) -> None:
        log.error("partition %d: refused %s: %s", self.number, command.action, reason)
        self.progress = msgspec.structs.replace(self.progress, refusal=(command.id, reason))
        self.outbox.add_event(audit(command, self.number, reason, refused=True))
