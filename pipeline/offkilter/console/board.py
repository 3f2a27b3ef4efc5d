"""All that the console knows, in bounded memory however long the topics are."""

import heapq
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from offkilter.console.records import Action, Report
from offkilter.console.rows import Rows
from offkilter.protocol.status import Status

_T = TypeVar("_T")


class Limits(NamedTuple):
    assets: int = 100_000
    open: int = 50_000
    closed: int = 1_000
    actions: int = 1_000
    trace_bytes: int = 160 * 10**6  # the openings of 10,000 incidents


class Snapshot(NamedTuple):
    statuses: dict[str, Status]
    open: list[Report]
    closed: list[Report]
    actions: list[Action]


class Board:
    """Feeds write to it from their threads, while pages read it."""

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self._lock = threading.Lock()
        self._statuses: dict[str, Status] = {}
        self._open: dict[str, Report] = {}
        self._closed: dict[str, Report] = {}
        self._actions: dict[str, Action] = {}
        self._rows: dict[str, Rows] = {}  # by incident
        self._trace_bytes = 0
        self._notices: dict[str, str] = {}

    def add_event(self, event: Report | Action) -> None:
        with self._lock:
            if isinstance(event, Report):
                self._add_report(event)
            else:
                self._actions[event.id] = event
                _thin(self._actions, self._limits.actions, lambda action: action.time)

    def add_status(self, asset: str, status: Status) -> None:
        with self._lock:
            self._statuses[asset] = status
            if _thin(self._statuses, self._limits.assets, lambda status: status.time or 0):
                self._notices["assets"] = (
                    f"There are over {self._limits.assets:,} assets: "
                    "those heard from longest ago are left out."
                )

    def add_rows(self, incident: str, rows: Rows) -> None:
        """The incident's event may be yet to come."""
        with self._lock:
            self._rows[incident] = self._take_rows(incident).merged(rows)
            self._trace_bytes += self._rows[incident].nbytes
            if self._trace_bytes > self._limits.trace_bytes:
                for id in sorted(self._rows, key=self._worth):
                    self._take_rows(id)
                    if self._trace_bytes <= 0.9 * self._limits.trace_bytes:
                        break

    def forget_events(self) -> None:
        with self._lock:
            self._open, self._closed, self._actions = {}, {}, {}
            self._notices.pop("open", None)

    def forget_statuses(self) -> None:
        with self._lock:
            self._statuses = {}
            self._notices.pop("assets", None)

    def notify(self, about: str, notice: str) -> bool:
        """Replace the notice about this; an empty one withdraws it. True if it is a change."""
        with self._lock:
            earlier, self._notices[about] = self._notices.get(about, ""), notice
        return notice != earlier

    def notices(self) -> list[str]:
        with self._lock:
            return [notice for notice in self._notices.values() if notice]

    def snapshot(self) -> Snapshot:
        with self._lock:
            return Snapshot(
                dict(self._statuses),
                list(self._open.values()),
                list(self._closed.values()),
                list(self._actions.values()),
            )

    def report(self, incident: str) -> Report | None:
        with self._lock:
            return self._open.get(incident) or self._closed.get(incident)

    def rows(self, incident: str) -> Rows:
        with self._lock:
            return self._rows.get(incident) or Rows()

    def _add_report(self, report: Report) -> None:
        is_open = report.incident.closed is None
        if earlier := self._open.pop(report.id, None) or self._closed.pop(report.id, None):
            report = report if is_open else report._replace(changed=earlier.changed)
        (self._open if is_open else self._closed)[report.id] = report
        for id in _thin(self._closed, self._limits.closed, lambda report: report.incident.closed):
            self._take_rows(id)
        if _thin(self._open, self._limits.open, lambda report: report.changed):
            self._notices["open"] = (
                f"Over {self._limits.open:,} incidents were open at once: the oldest are left out."
            )

    def _worth(self, incident: str) -> tuple[bool, bool, int]:
        return incident in self._open, incident in self._closed, self._rows[incident].time[-1]

    def _take_rows(self, incident: str) -> Rows:
        if (rows := self._rows.pop(incident, None)) is None:
            return Rows()
        self._trace_bytes -= rows.nbytes
        return rows


def _thin(items: dict[str, _T], most: int, time: Callable[[_T], Any]) -> list[str]:
    """If there are too many, drop the earliest tenth, and return their keys.

    By their own times, since partitions are read in no order.
    """
    if len(items) <= most:
        return []
    dropped = heapq.nsmallest(most // 10 + 1, items, key=lambda key: time(items[key]))
    for key in dropped:
        del items[key]
    return dropped
