"""Grades a backtest against its labels. Rows count one by one: there is no point adjustment."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.series import rows_by_asset, runs, usual_step
from offkilter.data.text import format_duration, format_figure
from offkilter.model.backtest import Backtest
from offkilter.model.incidents import Incident, incidents_of

GRACE_ROWS = 10  # an incident needs a few rows to open, so a brief fault may be over by then
_WEEK = 7 * 24 * 3600e6


class Grade(NamedTuple):
    """A figure is None where the data leaves it undefined."""

    faults: int
    caught: int
    delay_seconds: float | None  # the median over the caught faults
    false_incidents: list[Incident]
    false_per_week: float | None  # per asset
    precision: float | None
    recall: float | None
    f1: float | None
    average_precision: float | None
    roc_auc: float | None

    def figures(self) -> dict[str, str]:
        """By name, for people."""
        delay = self.delay_seconds
        return {
            "faults caught": f"{self.caught} of {self.faults}",
            "median delay": "undefined" if delay is None else format_duration(delay),
            "false incidents": str(len(self.false_incidents)),
            "false per asset per week": format_figure(self.false_per_week, ",.2f"),
            "precision": format_figure(self.precision),
            "recall": format_figure(self.recall),
            "F1": format_figure(self.f1),
            "average precision": format_figure(self.average_precision),
            "ROC-AUC": format_figure(self.roc_auc),
        }


def grade(result: Backtest) -> Grade:
    """Rows with no label count as normal."""
    readings = result.readings
    labels = np.zeros(len(readings), bool) if readings.labels is None else readings.labels
    score, anomaly = (result.scores[column].to_numpy() for column in ("score", "anomaly"))
    incidents = defaultdict(list)
    for incident in incidents_of(result.events):
        if incident.kind != "data":  # says nothing about the machine
            incidents[incident.asset].append(incident)

    delays, false_incidents, normal_weeks = [], [], 0.0
    for asset, rows in rows_by_asset(readings).items():
        time = readings.time[rows]
        own_delays, false = _match(time, labels[rows], anomaly[rows], incidents[asset])
        delays += own_delays
        false_incidents += false
        normal_weeks += usual_step(time) * np.count_nonzero(~labels[rows]) / _WEEK

    caught = [delay for delay in delays if delay is not None]
    hits, flagged, faulty = (np.count_nonzero(r) for r in (anomaly & labels, anomaly, labels))
    scored = ~np.isnan(score)
    return Grade(
        faults=len(delays),
        caught=len(caught),
        delay_seconds=float(np.median(caught)) / 1e6 if caught else None,
        false_incidents=false_incidents,
        false_per_week=_ratio(len(false_incidents), normal_weeks),
        precision=_ratio(hits, flagged),
        recall=_ratio(hits, faulty),
        f1=_ratio(2 * hits, flagged + faulty) if faulty else None,
        average_precision=average_precision(labels[scored], score[scored]),
        roc_auc=roc_auc(labels[scored], score[scored]),
    )


def _match(
    time: Array, labels: Array, anomaly: Array, incidents: list[Incident]
) -> tuple[list[int | None], list[Incident]]:
    """One asset's delay for each fault (None if missed), and its incidents that match none."""
    opened = np.searchsorted(time, [incident.opened for incident in incidents])
    opened = opened.clip(max=len(time) - 1)
    opens = np.zeros(len(time), bool)
    opens[opened] = True
    alarms, explained = opens | (anomaly & labels), np.zeros(len(time), bool)
    faults = runs(labels)
    delays: list[int | None] = []
    for index, (start, end) in enumerate(faults):
        following = faults[index + 1, 0] if index + 1 < len(faults) else len(time)
        span = slice(start, min(end + GRACE_ROWS, following))
        explained[span] = True
        alarmed = time[span][alarms[span]]
        delays.append(int(alarmed[0] - time[start]) if len(alarmed) else None)
    return delays, [i for i, row in zip(incidents, opened, strict=True) if not explained[row]]


def average_precision(labels: Array, score: Array) -> float | None:
    """The precision at each threshold, weighted by the recall that it adds."""
    if labels.all() or not labels.any():
        return None
    true, false = _alarms_by_threshold(labels, score)
    return float(np.diff(true, prepend=0) @ (true / (true + false)) / true[-1])


def roc_auc(labels: Array, score: Array) -> float | None:
    """The chance that a faulty row scores above a normal one. A tie counts half."""
    if labels.all() or not labels.any():
        return None
    true, false = (np.append(0, n / n[-1]) for n in _alarms_by_threshold(labels, score))
    return float(np.trapezoid(true, false))


def _alarms_by_threshold(labels: Array, score: Array) -> tuple[Array, Array]:
    """How many faulty and normal rows reach each distinct score, from the highest down."""
    _, level = np.unique(-score, return_inverse=True)
    return np.bincount(level, labels).cumsum(), np.bincount(level, ~labels).cumsum()


def _ratio(part: float | np.integer, whole: float | np.integer) -> float | None:
    return float(part / whole) if whole else None
