"""One input partition's work: its position, its assets, and what waits for its next commit.

After a crash, a task *replays* the input from the last full checkpoint up to the offset that was
published. That only brings the assets' state up to date. It publishes nothing, since any event in
that stretch would have stored its asset, and a stored asset skips the readings that it covers.
"""

import logging
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from offkilter.data.columns import Array
from offkilter.data.samples import Consumed
from offkilter.engine.align.reorder import DUPLICATE, LATE
from offkilter.engine.results import Raised, StepResult
from offkilter.errors import InputError
from offkilter.protocol.audit import audit_event
from offkilter.protocol.changelog import StateCodec
from offkilter.protocol.commands import (
    AssetCommand,
    Command,
    ModelCommand,
    decode_command,
    target_group,
)
from offkilter.protocol.state import Progress
from offkilter.runtime import metrics
from offkilter.runtime.assets import AssetCache
from offkilter.runtime.checkpoint import Checkpointer
from offkilter.runtime.context import WorkerContext
from offkilter.runtime.decoded import DecodedBatch
from offkilter.runtime.outbox import Outbox
from offkilter.runtime.scorer import Scorer

log = logging.getLogger(__name__)

_LATE = "the reading came more than the grace period after later ones of its asset"
_offset, _headers = attrgetter("offset"), attrgetter("headers")


class Segment(NamedTuple):
    """Readings that can be scored together, and the command that follows them, if one does."""

    records: Sequence[Consumed]
    end: int  # The offset after the readings.
    command: Consumed | None = None


class PartitionTask:
    """Owns a partition's position in the input, its cached assets and its outbox."""

    def __init__(self, partition: int, context: WorkerContext, first_offset: int) -> None:
        """Carry on from the partition's stored progress, or else from `first_offset`."""
        self.partition, self._context = partition, context
        self.codec = StateCodec(context.table, partition)
        self._stored_progress = self.codec.progress()
        self.progress = self._starting_point(first_offset)
        self.position = self.progress.replay_from  # The offset of the next record to process.
        # Where repartitioning has got to in each input partition, if this task does it.
        self.source_offsets = {(topic, n): at for topic, n, at in self.codec.source_offsets()}
        self.is_accepting = True  # It is false once the partition has been revoked.
        self.outbox = Outbox(context.settings, partition)
        self.assets = AssetCache(partition, context, self.codec)
        self.open_incidents = self.assets.restore_active(self.progress.promoted, self.position)
        self.checkpointer = Checkpointer(self.assets, self.position)
        self._watermark: tuple[int, float] | None = None

    @property
    def is_replaying(self) -> bool:
        return self.position < self.progress.published

    def split(self, records: Sequence[Consumed], end: int) -> Iterator[Segment]:
        """Cut the records that are still to do at each command, and where the replay ends."""
        records = records[bisect_left(records, self.position, key=_offset) :]
        if self.position < (published := self.progress.published) < end:
            cut = bisect_left(records, published, key=_offset)
            yield from _split_at_commands(records[:cut], published)
            records = records[cut:]
        yield from _split_at_commands(records, end)

    def admit(self, batch: DecodedBatch) -> tuple[DecodedBatch, Array]:
        """Return the samples that are to be scored, and the handles of their assets."""
        settings, assets = self._context.settings, self.assets
        batch.send_dead_letters_to(None if self.is_replaying else self.outbox)
        is_spread = self._context.partition_counts[settings.scored] > 1
        if is_spread and settings.rekey is None and not settings.rekeys:
            batch = batch.without_wrong_keys()
        handles = assets.handles(batch.samples.assets)
        if handles.min(initial=0) >= 0 and not self.is_replaying:
            return batch, handles

        names = batch.samples.assets
        refused = assets.load_or_admit(names, self.position, admit=not self.is_replaying)
        batch = batch.without_assets(refused)
        if self.is_replaying:
            resume_at = assets.resume_offsets(batch.samples.assets)
            batch = batch.take(batch.offsets >= resume_at[batch.samples.asset])
        return batch, assets.handles(batch.samples.assets)

    def on_scored(self, scorer: Scorer, batch: DecodedBatch, result: StepResult) -> None:
        """Take this partition's part of an engine's step."""
        self._collect(scorer, result)
        if not self.is_replaying:
            disposition = result.aligned.disposition
            batch.dead_letter(disposition == LATE, _LATE)
            counts = np.bincount(disposition, minlength=3)
            metrics.READINGS.inc(len(disposition))
            metrics.LATE.inc(counts[LATE])
            metrics.REPEATED.inc(counts[DUPLICATE])

    def finish(self, segment: Segment) -> None:
        """Move past a segment whose readings have been scored, and carry out its command."""
        self.position = segment.end
        if record := segment.command:
            is_new, self.position = not self.is_replaying, record.offset + 1
            if is_new and target_group(record) == self._context.settings.group.encode():
                self._handle(record)
        self._check_watermark()

    def expect(self, end: int, watermark: float) -> None:
        """Note that everything produced before the time `watermark` lies before offset `end`."""
        self._watermark = self._watermark or (end, watermark)
        self._check_watermark()

    def begin_checkpoint(self) -> None:
        self.checkpointer.begin(self.position)
        if evicted := self.assets.evict_idle():
            log.info("partition %d: evicted %d idle asset(s)", self.partition, evicted)

    def store_progress(self) -> None:
        """Write that everything so far is published. It must be committed with the outbox."""
        published = max(self.progress.published, self.position)
        replay_from = self.checkpointer.replay_from
        self.progress = replace(self.progress, published=published, replay_from=replay_from)
        if self.progress != self._stored_progress:
            self.codec.set_progress(self.progress)
            self._stored_progress = self.progress

    def _starting_point(self, first_offset: int) -> Progress:
        settings, routes = self._context.settings, self._context.models.started_with
        topic = settings.scored
        progress = self._stored_progress or Progress(topic, routes, first_offset, first_offset)
        if progress.topic != topic:
            raise InputError(
                f"the group {settings.group} holds state for the topic {progress.topic}: "
                f"use another --group for {topic}"
            )
        if progress.routes == routes:
            return progress
        # What other models have published must not be scored again.
        log.info("partition %d: its assets are carried over to the new model", self.partition)
        return Progress(topic, routes, progress.published, progress.published)

    def _check_watermark(self) -> None:
        """Once all input from before the watermark is processed, what has not come is overdue."""
        if not self._watermark or self.position < self._watermark[0] or self.is_replaying:
            return
        (_, watermark), self._watermark = self._watermark, None
        for scorer in self._context.scorers:
            if result := scorer.flush(self.partition, watermark):
                self.checkpointer.store_urgently(scorer.names(result.slots))
                self._collect(scorer, result)
            silences = scorer.report_silence(self.partition, watermark)
            for event, slot, _ in silences:
                scorer.tracer.recall(self.outbox.traces, event, slot)
            self._publish(silences)

    def _collect(self, scorer: Scorer, result: StepResult) -> None:
        # Operators see an asset's status only once it is stored.
        self.checkpointer.store_soon(scorer.started_or_stopped(result.slots))
        self._publish(result.raised)
        scorer.tracer.note(self.outbox.traces, result)
        if not self.is_replaying:
            metrics.LATE.inc(self.outbox.add_rejected(result, scorer.engine))
            self.outbox.add_scores(result, scorer.engine)

    def _publish(self, raised: Iterable[Raised]) -> None:
        for event, _, _ in raised:
            self.open_incidents[event.data.kind] += {"opened": 1, "closed": -1}.get(event.action, 0)
            self.checkpointer.store_urgently([event.subject])
            self.outbox.add_event(event)

    def _handle(self, record: Consumed) -> None:
        try:
            command = decode_command(record)
        except ValueError as error:
            self.outbox.add_dead_letter(record, f"the command cannot be read: {error}")
            return
        if isinstance(command, ModelCommand):
            self._change_models(command)
        else:
            self._apply_to_asset(command)

    def _apply_to_asset(self, command: AssetCommand) -> None:
        names = [command.subject]
        if self.assets.load_or_admit(names, self.position, admit=False):
            self._refuse(command, "there is no such asset")
            return
        [(scorer, [slot])] = self.assets.by_scorer(names)
        detail, raised = scorer.apply(command, slot)
        self.outbox.add_event(audit_event(command, self.partition, detail))
        self._publish(raised)
        self.checkpointer.store_urgently(names)

    def _change_models(self, command: ModelCommand) -> None:
        try:
            detail, promoted = self._context.models.plan_rollout(command, self.progress.promoted)
        except InputError as error:
            self._refuse(command, str(error))
            return
        # All assets are stored first, so that no reading is ever replayed under another model.
        self.checkpointer.store_all(self.position)
        self.progress = replace(self.progress, promoted=promoted)
        self.assets.restore_active(promoted, self.position)
        self.checkpointer.store_all(self.position)
        log.info("partition %d: %s for %r", self.partition, detail, command.subject)
        if self.partition == 0:  # Every partition gets the command, and one event tells of it.
            self.outbox.add_event(audit_event(command, self.partition, detail))

    def _refuse(self, command: Command, reason: str) -> None:
        action = type(command).__name__.lower()
        log.error("partition %d: refused %s: %s", self.partition, action, reason)
        self.progress = replace(self.progress, refusal=(command.id, reason))
        self.outbox.add_event(audit_event(command, self.partition, reason, refused=True))


def _split_at_commands(records: Sequence[Consumed], end: int) -> Iterator[Segment]:
    start = 0
    if any(map(_headers, records)):  # Most inputs have no headers, and this pass is much quicker.
        for index, record in enumerate(records):
            if record.headers and target_group(record) is not None:
                yield Segment(records[start:index], record.offset, record)
                start = index + 1
    yield Segment(records[start:], end)
