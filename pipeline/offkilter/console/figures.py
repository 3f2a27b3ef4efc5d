"""An incident's sensors against their expected values, drawn as in the backtest report."""

import functools
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from offkilter.console.records import Report
from offkilter.console.rows import Rows
from offkilter.report.plots import Period, sensor_plot

LEADING_SENSORS, MAX_STRETCHES = 3, 4


class Stretch(NamedTuple):
    """Rows with no long hole among them."""

    start: int
    end: int
    plots: dict[str, Markup]  # by sensor, the leading one first


def leading_plots(report: Report, rows: Rows) -> dict[str, Markup]:
    """Around the incident's opening, or its latest update."""
    stretches = rows.stretches()
    if not stretches:
        return {}
    begun = [stretch for stretch in stretches if rows.time[stretch[0]] <= report.changed]
    return _plot(report, rows, *(begun[-1] if begun else stretches[0]), LEADING_SENSORS).plots


def all_plots(report: Report, rows: Rows) -> list[Stretch]:
    """The first stretch and the latest ones."""
    stretches = rows.stretches()
    shown = stretches[:1] + stretches[1:][1 - MAX_STRETCHES :]
    return [_plot(report, rows, first, after, len(rows.sensors)) for first, after in shown]


def _plot(report: Report, rows: Rows, first: int, after: int, most_sensors: int) -> Stretch:
    incident = report.incident
    start, end = int(rows.time[first]), int(rows.time[after - 1])
    # A silence is reported after the last row: show it, but leave the rows half of the width.
    reach = report.changed if end < report.changed <= 2 * end - start else end
    span = incident.started, reach if incident.closed is None else incident.closed
    ranked = dict.fromkeys([*(sensor["name"] for sensor in incident.sensors), *rows.sensors])
    traced = [
        name
        for name in ranked
        if name in rows.sensors and np.isfinite(rows.sensors[name][first:after]).any()
    ]
    plots = {
        name: _draw(rows, name, first, after, reach, incident.kind, span)
        for name in traced[:most_sensors]
    }
    return Stretch(start, end, plots)


@functools.lru_cache(256)  # every open page asks for the same plots each second
def _draw(
    rows: Rows, sensor: str, first: int, after: int, reach: int, kind: str, span: tuple[int, int]
) -> Markup:
    time, values = rows.time[first:after], rows.sensors[sensor][first:after]
    return sensor_plot(Period(int(time[0]), reach, {kind: [span]}), time, *values.T)
