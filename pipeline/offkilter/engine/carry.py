"""Moves an asset from one model to another, with its window, level and open incidents."""

import ast
import hashlib
import math

import msgspec
import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.engine import Engine
from offkilter.engine.state import ANOMALY, SHIFT
from offkilter.engine.timing import POINT


class Blueprint(msgspec.Struct):
    """Enough of a model to read the state that it left, when the model itself is gone."""

    detector: str
    version: str
    sensors: list[str]
    centre: list[float]
    scale: list[float]
    step: int
    layout: str  # as in a NumPy file's header

    @property
    def identity(self) -> str:
        """State loads unchanged only into an engine whose blueprint has the same."""
        return f"{self.version}-{hashlib.sha256(self.layout.encode()).hexdigest()[:8]}"


def blueprint_of(engine: Engine) -> Blueprint:
    trained = engine.trained
    return Blueprint(
        trained.detector,
        trained.version,
        trained.sensors,
        trained.normal.centre.tolist(),
        trained.normal.scale.tolist(),
        trained.timing.step,
        repr(engine.fleet.layout.descr),
    )


def carry_over(dumps: dict[str, bytes], source: Blueprint, engine: Engine) -> None:
    """Load assets that `engine` does not hold from the dumps of another model."""
    layout = np.lib.format.descr_to_dtype(ast.literal_eval(source.layout))
    trained, fleet = engine.trained, engine.fleet
    columns = {name: column for column, name in enumerate(trained.sensors)}
    moved_to = np.array([columns.get(name, -1) for name in source.sensors] + [len(columns)])
    was = np.flatnonzero(moved_to[:-1] >= 0)
    now = moved_to[was]
    ratio = np.take(source.scale, was) / trained.normal.scale[now]
    offset = (np.take(source.centre, was) - trained.normal.centre[now]) / trained.normal.scale[now]
    same_grid = math.isclose(source.step, trained.timing.step, rel_tol=0.1)

    slots, state = fleet.slots(list(dumps)), fleet.state
    for slot, dump in zip(slots.tolist(), dumps.values(), strict=True):
        old = np.frombuffer(dump, layout, 1)[0]
        counters, unknown = state.counters[slot], state.counters["unknown"][slot]
        state.counters[slot], state.clock[slot] = old["counters"], old["clock"]
        state.incidents[slot] = old["incidents"]
        state.evidence[slot][..., now] = old["evidence"][..., was]  # in the user's units
        state.probes[slot, now] = old["probes"][was]
        state.probes["held"][slot, now] = old["probes"]["held"][was] * ratio + offset
        counters["unknown"], counters["settling"] = unknown, 0
        counters["leader"] = max(moved_to[counters["leader"]], 0)

        level = old["level"][was] * ratio + offset
        if counters["accepted"] or (unknown and counters["warmed"]):
            state.home[slot, now] = old["home"][was] * ratio + offset
        follows = counters["warmed"] and trained.rules.trend_rate > 0
        state.level[slot, now] = level if follows else state.home[slot, now]
        if state.incidents["open"][slot, SHIFT]:
            tolerance = old["tolerance"][was] * ratio
            state.tolerance[slot, now] = np.minimum(state.tolerance[slot, now], tolerance)
        if state.incidents["open"][slot, ANOMALY]:
            counters["calm"] = 0  # the new model must see it end for itself
        rebased = level - state.level[slot, now]
        state.recent[slot, now] = old["recent"][was] * ratio + rebased
        state.usual[slot, now] = old["usual"][was] * ratio + rebased

        filled = counters["filled"]
        kept = counters["filled"] = min(filled, trained.rules.history_rows) if same_grid else 0
        state.rows[slot, :kept][:, now] = old["rows"][filled - kept : filled, was] * ratio + rebased
        waiting = _renumbered(np.frombuffer(dump, POINT, offset=layout.itemsize), moved_to)
        state.clock["waiting"][slot] = len(waiting)
        if len(waiting):
            fleet.waiting[slot] = waiting.tobytes()


def _renumbered(points: Array, moved_to: Array) -> Array:
    points = points[moved_to[points["sensor"]] >= 0]
    points["sensor"] = moved_to[points["sensor"]]
    return np.sort(points, order=["time", "sensor"])
