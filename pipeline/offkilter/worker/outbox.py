"""Records that wait for their partition's next transaction."""

import logging
from collections.abc import Iterable, Sequence
from itertools import pairwise

import msgspec
import numpy as np

from offkilter.data.columns import Array, format_time
from offkilter.data.samples import Consumed, Samples
from offkilter.engine.engine import Outcome
from offkilter.engine.events import Event, Time
from offkilter.formats.readings import encode_samples
from offkilter.kafka.delivery import Record
from offkilter.worker import metrics
from offkilter.worker.commands import Audit
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.traces import Trace

log = logging.getLogger(__name__)

MAX_LETTER_BYTES = 990_000  # leaves room for the headers within Kafka's limit on a record

_FULL_RECORDS, _FULL_BYTES = 1000, 4_000_000
_EVENT_HEADERS = [("content-type", "application/cloudevents+json")]
_AHEAD = "the reading is dated far ahead of those of its asset that came before and after it"


class Score(msgspec.Struct, gc=False):
    """One row's result. 1.0 is the threshold, and null means warming up, off or muted."""

    asset: str
    time: Time
    score: float | None
    anomaly: bool


class Outbox:
    def __init__(self, settings: WorkerSettings, partition: int) -> None:
        self._settings, self._partition = settings, partition
        self.rekeyed = settings.rekeys
        self._scored = settings.scored
        self._records: list[Record] = []
        self._bytes = self._letters = 0

    def __len__(self) -> int:
        return len(self._records)

    @property
    def full(self) -> bool:
        """Whether scoring should wait for Kafka."""
        return len(self._records) > _FULL_RECORDS or self._bytes > _FULL_BYTES

    def add(self, record: Record) -> None:
        self._records.append(record)
        self._bytes += _size(record.key, record.value)

    def add_event(self, event: Event | Audit) -> None:
        key, value = event.subject.encode(), msgspec.json.encode(event)
        self.add(Record(self._settings.output, key, value, headers=_EVENT_HEADERS))

    def add_traces(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            self.add(
                Record(self._settings.traces, trace.asset.encode(), msgspec.json.encode(trace))
            )

    def add_scores(self, outcome: Outcome) -> None:
        if not (topic := self._settings.scores):
            return
        rows = outcome.aligned.rows
        times = list(map(format_time, rows.time.tolist()))
        scores, anomalies = outcome.score.round(4).tolist(), outcome.anomaly.tolist()
        for asset, span in zip(outcome.assets, pairwise(rows.bounds.tolist()), strict=True):
            for row in range(*span):
                score = Score(asset, times[row], scores[row], anomalies[row])
                self.add(Record(topic, asset.encode(), msgspec.json.encode(score)))

    def add_dead_letter(
        self, record: Consumed, reason: str, place: tuple[str, int] | None = None
    ) -> None:
        """`place` is the record's topic and partition, if they are not the outbox's own."""
        self._add_letter(record.key, record.value, record.offset, reason, place)

    def add_samples(self, samples: Samples, offsets: Array, reason: str) -> None:
        """Dead letters for samples whose records are not at hand."""
        for (key, value), offset in zip(encode_samples(samples), offsets, strict=True):
            self._add_letter(key, value, offset, reason, None)

    def add_ahead(self, outcome: Outcome, sensors: Sequence[str]) -> int:
        """Dead letters for the readings that were dated too far ahead. Returns how many."""
        sent = outcome.aligned.ahead["sensor"] < len(sensors)
        points, owners = outcome.aligned.ahead[sent], outcome.aligned.ahead_asset[sent]
        if not len(points):
            return 0
        is_first = (np.diff(points["time"], prepend=0) != 0) | (np.diff(owners, prepend=-1) != 0)
        edges = np.append(np.flatnonzero(is_first), len(points))
        columns = points["time"][is_first], edges, points["sensor"], points["value"]
        samples = Samples(sensors, outcome.assets, owners[is_first], *columns)
        self.add_samples(samples, points["origin"][is_first], _AHEAD)
        return len(samples)

    def take(self) -> list[Record]:
        records, self._records, self._bytes = self._records, [], 0
        return records

    def _add_letter(
        self,
        key: bytes | None,
        value: bytes | None,
        offset: int,
        reason: str,
        place: tuple[str, int] | None,
    ) -> None:
        topic, partition = place or (self._scored, self._partition)
        headers = {
            "reason": reason[:1000].encode(errors="replace").decode(),
            "topic": topic,
            "partition": str(partition),
            "offset": str(offset),
        }
        if _size(key, value) > MAX_LETTER_BYTES:
            key, value = key and key[:1000], value and value[: MAX_LETTER_BYTES - 1000]
            headers["truncated"] = "true"
        self.add(Record(self._settings.dead_letters, key, value, headers=list(headers.items())))
        metrics.DEAD_LETTERS.inc()
        self._letters += 1
        if self._letters.bit_count() == 1:  # ever more seldom
            log.warning(
                "%s partition %d offset %d goes to %s (%d so far): %r",
                *(
                    topic,
                    partition,
                    offset,
                    self._settings.dead_letters,
                    self._letters,
                    reason[:200],
                ),
            )


def _size(key: bytes | None, value: bytes | None) -> int:
    return len(key or b"") + len(value or b"")
