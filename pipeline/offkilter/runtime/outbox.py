"""Records that wait for their partition's next transaction."""

import logging
from itertools import pairwise

import msgspec
import numpy as np

from offkilter.data.columns import Array, format_time
from offkilter.data.samples import Consumed, Samples
from offkilter.engine.engine import Engine
from offkilter.engine.results import StepResult
from offkilter.formats.readings import encode_samples
from offkilter.kafka.delivery import Record
from offkilter.protocol.audit import Audit
from offkilter.protocol.events import Event, Score
from offkilter.protocol.traces import Trace
from offkilter.runtime import metrics
from offkilter.runtime.settings import WorkerSettings

log = logging.getLogger(__name__)

MAX_LETTER_BYTES = 990_000  # This leaves room for the headers within Kafka's limit on a record.

_FULL_RECORDS, _FULL_BYTES = 1000, 4_000_000
_EVENT_HEADERS = [("content-type", "application/cloudevents+json")]
_AHEAD = "the reading is dated far ahead of those of its asset that came before and after it"


class Outbox:
    """Owns a partition's events, scores, traces and dead letters until they are committed."""

    def __init__(self, settings: WorkerSettings, partition: int) -> None:
        self._settings, self._source = settings, (settings.scored, partition)
        self.is_repartitioned = settings.rekeys
        self.traces: dict[str, Trace] = {}  # By event id. Each grows until it is taken.
        self._records: list[Record] = []
        self._bytes = self._letters = 0

    def __len__(self) -> int:
        return len(self._records)

    @property
    def is_full(self) -> bool:
        """Whether scoring should wait for Kafka to catch up."""
        return len(self._records) > _FULL_RECORDS or self._bytes > _FULL_BYTES

    def add(self, record: Record) -> None:
        self._records.append(record)
        self._bytes += _size(record.key, record.value)

    def add_event(self, event: Event | Audit) -> None:
        key, value = event.subject.encode(), msgspec.json.encode(event)
        self.add(Record(self._settings.output, key, value, headers=_EVENT_HEADERS))

    def add_scores(self, result: StepResult, engine: Engine) -> None:
        if not (topic := self._settings.scores):
            return
        rows, results = result.aligned.rows, result.results
        times = list(map(format_time, rows.header["time"].tolist()))
        scores, anomalies = results.score.round(4).tolist(), results.is_anomalous.tolist()
        for slot, span in zip(result.slots.tolist(), pairwise(rows.bounds.tolist()), strict=True):
            asset = engine.names[slot]
            for row in range(*span):
                score = Score(asset, times[row], scores[row], anomalies[row])
                self.add(Record(topic, asset.encode(), msgspec.json.encode(score)))

    def add_dead_letter(
        self, record: Consumed, reason: str, source: tuple[str, int] | None = None
    ) -> None:
        """`source` is the record's topic and partition, if they are not the outbox's own."""
        self._add_letter(record.key, record.value, source or self._source, record.offset, reason)

    def add_samples(self, samples: Samples, offsets: Array, reason: str) -> None:
        """Add dead letters for samples whose records are no longer at hand."""
        for (key, value), offset in zip(encode_samples(samples), offsets, strict=True):
            self._add_letter(key, value, self._source, offset, reason)

    def add_rejected(self, result: StepResult, engine: Engine) -> int:
        """Add dead letters for the readings that were dated too far ahead. Return how many."""
        sensors, aligned = engine.trained.sensors, result.aligned
        has_value = aligned.rejected["sensor"] < len(sensors)
        points, slots = aligned.rejected[has_value], result.slots[aligned.rejected_asset[has_value]]
        if not len(points):
            return 0
        is_first = (np.diff(points["time"], prepend=0) != 0) | (np.diff(slots, prepend=-1) != 0)
        edges = np.append(np.flatnonzero(is_first), len(points))
        columns = points["time"][is_first], edges, points["sensor"], points["value"]
        samples = Samples(sensors, engine.names, slots[is_first], *columns)
        self.add_samples(samples, points["origin"][is_first], _AHEAD)
        return len(samples)

    def take(self) -> list[Record]:
        """Empty the outbox."""
        for trace in self.traces.values():
            if trace.time:
                key, value = trace.asset.encode(), msgspec.json.encode(trace)
                self.add(Record(self._settings.traces, key, value))
        records, self._records, self.traces, self._bytes = self._records, [], {}, 0
        return records

    def _add_letter(
        self,
        key: bytes | None,
        value: bytes | None,
        source: tuple[str, int],
        offset: int,
        reason: str,
    ) -> None:
        (topic, partition), target = source, self._settings.dead_letters
        headers = {
            "reason": reason[:1000].encode(errors="replace").decode(),
            "topic": topic,
            "partition": str(partition),
            "offset": str(offset),
        }
        if _size(key, value) > MAX_LETTER_BYTES:
            key, value = key and key[:1000], value and value[: MAX_LETTER_BYTES - 1000]
            headers["truncated"] = "true"
        self.add(Record(target, key, value, headers=list(headers.items())))
        metrics.DEAD_LETTERS.inc()
        self._letters += 1
        if self._letters.bit_count() == 1:  # Warn at each power of two, not to flood the log.
            message = "%s partition %d offset %d goes to %s (%d so far): %r"
            log.warning(message, topic, partition, offset, target, self._letters, reason[:200])


def _size(key: bytes | None, value: bytes | None) -> int:
    return len(key or b"") + len(value or b"")
