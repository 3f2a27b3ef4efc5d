"""Fetches, whose batches stay packed until they are scored.

Records that are unpacked just in time stay in the CPU's cache, and a backlog stays compressed.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from faust.types import TP

from offkilter.data.samples import Consumed
from offkilter.worker.faust_internals import RecordBatch

_BYTES_PER_RECORD = 300  # An unpacked record takes about this much memory besides its value.
_offset, _value = attrgetter("offset"), attrgetter("value")


@dataclass(eq=False)
class Cursor:
    """Where the next fetch starts. Each assignment of a partition has a cursor of its own."""

    partition: TP
    offset: int


class Fetch(NamedTuple):
    cursor: Cursor
    start: int
    end: int  # This is past any transaction markers.
    batches: list[RecordBatch]


class Slice(NamedTuple):
    """Some of a fetch's records, unpacked."""

    cursor: Cursor
    records: list[Consumed]
    end: int


def unpack(fetches: Sequence[Fetch], max_bytes: int) -> Iterator[list[Slice]]:
    """Yield the fetches' records about `max_bytes` at a time, with one slice of each at most.

    It empties the fetches, since a batch that has been read holds on to its unpacked bytes.
    """
    slices: list[Slice] = []
    size = 0
    for cursor, start, end, batches in fetches:
        records: list[Consumed] = []
        batches.reverse()
        while batches:
            own = list(batch := batches.pop())
            records += own[bisect_left(own, start, key=_offset) :]
            if (size := size + size_of(own)) >= max_bytes and start < batch.next_offset < end:
                yield [*slices, Slice(cursor, records, batch.next_offset)]
                slices, records, size = [], [], 0
        slices.append(Slice(cursor, records, end))
        if size >= max_bytes / 2:  # Another large fetch would only be cut in two.
            yield slices
            slices, size = [], 0
    if slices:
        yield slices


def size_of(records: Sequence[Consumed]) -> int:
    return sum(map(len, filter(None, map(_value, records)))) + _BYTES_PER_RECORD * len(records)
