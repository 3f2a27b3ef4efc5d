"""Scores a round of fetches, with one engine step for each model over all of its partitions."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.samples import Consumed, Samples
from offkilter.runtime import metrics
from offkilter.runtime.context import WorkerContext
from offkilter.runtime.decoded import DecodedBatch
from offkilter.runtime.repartition import decode_batches
from offkilter.runtime.scorer import Scorer
from offkilter.runtime.task import PartitionTask, Segment


class Fetched(NamedTuple):
    """One partition's next records."""

    task: PartitionTask
    records: Sequence[Consumed]
    end: int  # The offset after them, and after any transaction markers that follow.


class _Share(NamedTuple):
    """One partition's samples for one scorer."""

    task: PartitionTask
    batch: DecodedBatch
    slots: Array


def process_round(context: WorkerContext, fetched: Sequence[Fetched]) -> None:
    """Process the records. After an UnavailableError, the same call may be made again.

    A round is usually one segment of each partition. A command adds another after it.
    """
    decode = decode_batches if context.settings.rekeys else context.decode
    queues = [[(task, part) for part in task.split(records, end)] for task, records, end in fetched]
    for heads in zip_longest(*queues):
        segments: dict[PartitionTask, Segment] = dict(filter(None, heads))
        # Decoding changes no state, so commits can go on meanwhile.
        batches = {
            task: DecodedBatch.of(segment.records, decode(segment.records))
            for task, segment in segments.items()
            if segment.records
        }
        with context.exclusive():
            _score(context, {task: batch for task, batch in batches.items() if task.is_accepting})
            for task, segment in segments.items():
                if task.is_accepting:
                    task.finish(segment)
    for _, records, _ in fetched:
        if records:
            metrics.LATENCY.observe(max(time.time() - records[0].timestamp / 1000, 0))


def _score(context: WorkerContext, batches: dict[PartitionTask, DecodedBatch]) -> None:
    by_scorer: dict[Scorer, list[_Share]] = defaultdict(list)
    for task, decoded in batches.items():
        batch, handles = task.admit(decoded)
        for scorer, is_own, slots in context.scorers.resolve(handles):
            own = batch if is_own.all() else batch.take(is_own[batch.samples.asset])
            by_scorer[scorer].append(_Share(task, own, slots))

    for scorer, shares in by_scorer.items():
        parts = [share.batch.samples for share in shares]
        slots = np.concatenate([share.slots for share in shares])
        offsets = np.concatenate([share.batch.offsets for share in shares])
        result = scorer.step(Samples.stack(parts), slots, offsets, context.now())
        for share, own_result in zip(shares, result.split(parts), strict=True):
            share.task.on_scored(scorer, share.batch, own_result)
