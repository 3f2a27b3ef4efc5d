"""Feeds a round of fetches to the runtime, a few megabytes at a time."""

from collections.abc import Iterable

from offkilter.runtime.context import WorkerContext
from offkilter.runtime.processor import Fetched, process_round
from offkilter.worker.fetches import Fetch, Slice, unpack
from offkilter.worker.runner import PartitionRunner
from offkilter.worker.scoring import ScoringThread

_UNPACKED_BYTES = 12_000_000  # Kafka bounds a fetch only by its compressed size.


async def score_round(
    context: WorkerContext,
    scoring: ScoringThread,
    runners: Iterable[PartitionRunner],
    fetches: list[Fetch],
) -> None:
    # A fetch whose cursor is gone was made before a rebalance.
    owners = {runner.cursor: runner for runner in runners if runner.is_scoring}
    fetches = [fetch for fetch in fetches if fetch.cursor in owners]
    for cursor, start, _, _ in fetches:
        if start != (position := owners[cursor].task.position):
            raise RuntimeError(f"{cursor.partition}: expected offset {position}, got {start}")
    unpacked, slices = unpack(fetches, _UNPACKED_BYTES), list[Slice]()

    def score_next() -> list[PartitionRunner]:
        """Records are made, used and freed on one thread, so they stay in one core's cache."""
        if not slices:  # Otherwise this is another try at the same ones.
            slices.extend(next(unpacked, []))
        process_round(
            context, [Fetched(owners[c].task, records, end) for c, records, end in slices]
        )
        scored = [owners[each.cursor] for each in slices]
        for each in slices:
            each.records.clear()  # The generator still refers to the list.
        slices.clear()
        return scored

    while scored := await scoring.run(score_next):
        for runner in scored:
            await runner.commit_outbox()
