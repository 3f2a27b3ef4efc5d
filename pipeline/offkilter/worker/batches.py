"""Has aiokafka hand over whole batches, still packed, in place of an object made for each record.

Unpacked just before they are scored, records stay in the cache, and a backlog stays compressed.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from aiokafka import conn, errors
from aiokafka.consumer import fetcher

from offkilter.data.samples import Consumed

Batch = Any  # one of aiokafka's, which gives its records once

_BYTES_PER_RECORD = 300  # besides its value
_offset, _value = attrgetter("offset"), attrgetter("value")


class _CommittedBatches(fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int

    def _unpack_records(self) -> Iterator[Batch]:
        for batch in iter(self._records.next_batch, None):
            if not batch.validate_crc():
                raise errors.CorruptRecordException(f"a damaged batch came from {self._tp}")
            self.next_fetch_offset = max(self.next_fetch_offset, batch.next_offset)
            if not batch.is_transactional:
                yield batch
                continue
            self._consume_aborted_up_to(batch.base_offset)
            if batch.is_control_batch:
                if batch.producer_id in self._aborted_producers and self._is_abort(batch):
                    self._aborted_producers.remove(batch.producer_id)
            elif batch.producer_id not in self._aborted_producers:
                yield batch

    def _is_abort(self, marker: Batch) -> bool:
        return bool(self._contains_abort_marker(iter(marker)))


def fetch_whole_batches() -> None:
    """For every aiokafka consumer in this process."""
    fetcher.PartitionRecords = _CommittedBatches
    conn.READER_LIMIT = 2**26  # or it would stop and resume reading at every 128 kB of a fetch


def unpack(
    batches: list[Batch], start: int, end: int, most_bytes: int
) -> Iterator[tuple[list[Consumed], int]]:
    """The records from `start` to `end` in slices of about `most_bytes`, and where each ends.

    It empties the list, since a batch that has been read holds on to its unpacked bytes.
    """
    records: list[Consumed] = []
    size = 0
    batches.reverse()
    while batches:
        own = list(batch := batches.pop())
        records += own[bisect_left(own, start, key=_offset) :]
        if (size := size + size_of(own)) >= most_bytes and start < batch.next_offset < end:
            yield records, batch.next_offset
            records, size = [], 0
    yield records, end


def size_of(records: Sequence[Consumed]) -> int:
    return sum(map(len, filter(None, map(_value, records)))) + _BYTES_PER_RECORD * len(records)
