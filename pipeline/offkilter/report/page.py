"""The report of a backtest: what is shown when there is too much to show."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from offkilter.data.columns import Array
from offkilter.data.series import rows_by_asset, runs
from offkilter.engine.artifact import ModelArtifact
from offkilter.model.backtest import Backtest
from offkilter.model.grading import GRACE_ROWS, Grade
from offkilter.model.incidents import Incident, incidents_of
from offkilter.report.graph import graph_plot
from offkilter.report.markup import render
from offkilter.report.plots import SLICES, Period, score_plot, sensor_plot

MAX_ASSETS, MAX_SENSOR_PLOTS, MAX_TABLE_ROWS, MAX_CLOSE_UPS = 20, 120, 200, 4
_CLOSE_UP_ROWS = 100  # on each side of an incident's opening


class _Asset(NamedTuple):
    name: str
    rows: Array  # in time order
    incidents: list[Incident]
    faults: Array  # [faults, 2] the first and last time of each
    peak: float  # the highest score; -1 if there is none


class _Section(NamedTuple):
    asset: _Asset
    period: Period
    score: Markup
    sensors: dict[str, Markup]


def render_report(
    result: Backtest,
    trained: ModelArtifact,
    sources: Sequence[str],
    grade: Grade | None,
    adapt: bool,
) -> str:
    readings, incidents = result.readings, incidents_of(result.events)
    assets = _assets_worst_first(result, incidents)
    plotted = assets[:MAX_ASSETS]
    sensors_each = MAX_SENSOR_PLOTS // len(plotted)
    worst = sorted(incidents, key=lambda incident: -incident.score)
    by_name = {asset.name: asset for asset in assets}
    close_ups = [i for i in worst if i.kind != "data" and i.first_sensors]
    neighbours = trained.training.get("findings", {}).get("neighbours")
    return render(
        "report.html",
        trained=trained,
        sources=sources,
        adapt=adapt,
        readings=readings,
        grade=grade,
        grace_rows=GRACE_ROWS,
        false_ones={(i.asset, i.kind, i.opened) for i in grade.false_incidents} if grade else set(),
        incidents=incidents,
        listed=sorted(worst[:MAX_TABLE_ROWS], key=lambda incident: incident.opened),
        close_ups=[
            (incident, _close_up(result, by_name[incident.asset], incident))
            for incident in close_ups[:MAX_CLOSE_UPS]
        ],
        assets=assets[:MAX_TABLE_ROWS],
        sections=[_section(result, trained, asset, sensors_each) for asset in plotted],
        anchors={asset.name: f"asset-{index}" for index, asset in enumerate(plotted)},
        slices=SLICES,
        graph=graph_plot(neighbours, _blame(incidents)) if neighbours else None,
    )


def _assets_worst_first(result: Backtest, incidents: list[Incident]) -> list[_Asset]:
    readings, score = result.readings, result.scores["score"].fill_null(-1).to_numpy()
    own = defaultdict(list)
    for incident in incidents:
        own[incident.asset].append(incident)
    assets = []
    for name, rows in rows_by_asset(readings).items():
        labels = np.zeros(0, bool) if readings.labels is None else readings.labels[rows]
        faults = readings.time[rows][runs(labels) - [0, 1]]
        assets.append(_Asset(name, rows, own[name], faults, score[rows].max()))
    return sorted(assets, key=lambda a: (not a.incidents, not len(a.faults), -a.peak))


def _blame(incidents: list[Incident]) -> dict[str, float]:
    blame: dict[str, float] = defaultdict(float)
    for incident in incidents:
        for sensor in incident.sensors:
            blame[sensor["name"]] += sensor["share"]
    return dict(blame)


def _period(asset: _Asset, time: Array) -> Period:
    start, end = int(time[0]), int(time[-1])
    spans: dict[str, list[tuple[int, int]]] = {"data": [], "shift": [], "anomaly": []}
    for incident in asset.incidents:
        closed = max(end, incident.started) if incident.closed is None else incident.closed
        spans[incident.kind].append((incident.started, closed))
    return Period(start, end, {**spans, "fault": asset.faults})


def _section(
    result: Backtest, trained: ModelArtifact, asset: _Asset, most_sensors: int
) -> _Section:
    readings, rows = result.readings, asset.rows
    sensors = list(range(len(readings.sensors)))
    if len(sensors) > most_sensors:
        blame = _blame(asset.incidents)

        def interest(sensor: int) -> tuple[float, float]:
            error = np.abs(readings.values[rows, sensor] - result.expected[rows, sensor])
            furthest = np.fmax.reduce(error, initial=0) / trained.stats.scale[sensor]
            return blame.get(readings.sensors[sensor], 0), furthest

        sensors = sorted(sensors, key=interest, reverse=True)[:most_sensors]
    return _plot(result, asset, rows, sensors)


def _close_up(result: Backtest, asset: _Asset, incident: Incident) -> _Section:
    opening = int(np.searchsorted(result.readings.time[asset.rows], incident.opened))
    rows = asset.rows[max(opening - _CLOSE_UP_ROWS, 0) : opening + _CLOSE_UP_ROWS]
    leader = result.readings.sensors.index(incident.first_sensors[0]["name"])
    return _plot(result, asset, rows, [leader])


def _plot(result: Backtest, asset: _Asset, rows: Array, sensors: list[int]) -> _Section:
    readings = result.readings
    time = readings.time[rows]
    period = _period(asset, time)
    plots = {
        readings.sensors[sensor]: sensor_plot(
            period, time, readings.values[rows, sensor], result.expected[rows, sensor]
        )
        for sensor in sensors
    }
    score = score_plot(period, time, result.scores["score"].gather(rows).to_numpy())
    return _Section(asset, period, score, plots)
