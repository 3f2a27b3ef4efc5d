"""Events and dead letters that wait for their partition's next transaction."""

from typing import Protocol

import msgspec

from offkilter.engine.events import Event
from offkilter.kafka.delivery import Record
from offkilter.worker.settings import WorkerSettings

MOST_LETTER_BYTES = 990_000  # leaves room for the headers within Kafka's limit on a record

_FULL_RECORDS, _FULL_BYTES = 1000, 4_000_000
_EVENT_HEADERS = [("content-type", "application/cloudevents+json")]


class Consumed(Protocol):
    offset: int
    key: bytes | None
    value: bytes | None


class Outbox:
    def __init__(self, settings: WorkerSettings, partition: int) -> None:
        self._settings, self._partition = settings, partition
        self._records: list[Record] = []
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._records)

    @property
    def full(self) -> bool:
        """Whether scoring should wait for Kafka."""
        return len(self._records) > _FULL_RECORDS or self._bytes > _FULL_BYTES

    def add_event(self, event: Event) -> None:
        key, value = event.subject.encode(), msgspec.json.encode(event)
        self._add(Record(self._settings.output, key, value, headers=_EVENT_HEADERS))

    def add_dead_letter(self, record: Consumed, reason: str) -> None:
        headers = {
            "reason": reason[:1000].encode(errors="replace").decode(),
            "topic": self._settings.input,
            "partition": str(self._partition),
            "offset": str(record.offset),
        }
        key, value = record.key, record.value
        if _size(key, value) > MOST_LETTER_BYTES:
            key, value = key and key[:1000], value and value[: MOST_LETTER_BYTES - 1000]
            headers["truncated"] = "true"
        self._add(Record(self._settings.dead_letters, key, value, headers=list(headers.items())))

    def take(self) -> list[Record]:
        records, self._records, self._bytes = self._records, [], 0
        return records

    def _add(self, record: Record) -> None:
        self._records.append(record)
        self._bytes += _size(record.key, record.value)


def _size(key: bytes | None, value: bytes | None) -> int:
    return len(key or b"") + len(value or b"")
