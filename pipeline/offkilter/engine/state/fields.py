"""Every field of an asset's state, declared once.

The state is split into parts, each of which one stage owns. A part is an array of records whose
first axis is the asset's slot, or a plain array if it has only one field.

To add a field, add a line here. Older snapshots lack it, and get its default. Never change a
stored name, or what its values mean, without a migration in `snapshots.py`.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.align.timing import NEVER
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.state import carry


class NewAssets(NamedTuple):
    """What the defaults of some assets may depend on."""

    trained: ModelArtifact
    is_unseen: Array  # [assets]: training did not see the asset.
    means: Array  # [assets, sensors]: its reference mean from training, or else 0.


class Reset(Enum):
    """What an operator's `reset` does to a field."""

    KEEP = auto()
    CLEAR = auto()
    CLEAR_IF_AHEAD = auto()  # Only if the asset's clock has run ahead of the operator's.


KEEP, CLEAR, CLEAR_IF_AHEAD = Reset
FRESH = None  # On a change of model, the field takes its default.


class Field(NamedTuple):
    name: str
    stored_name: str
    dtype: str
    on_reset: Reset
    on_new_model: carry.Carry | None
    default: int | Callable[[NewAssets], Array] = 0


class Part(NamedTuple):
    axes: tuple[str, ...]  # The axes after the slot: `kinds`, `window`, `sensors` and so on.
    fields: list[Field]

    @property
    def dtype(self) -> np.dtype:
        if len(self.fields) == 1:
            return np.dtype(self.fields[0].dtype)
        return np.dtype([(field.name, field.dtype) for field in self.fields])


def _clock(name: str, stored_name: str, default: int = 0) -> Field:
    return Field(name, f"clock.{stored_name}", "<i8", CLEAR_IF_AHEAD, carry.copy, default)


# fmt: off
# On a change of model, fields carry over in this order, so each may depend on those above it.
PARTS = {
    # Owned by `align`.
    "clocks": Part((), [
        # The latest time that is believed, and how often it has moved on in spite of a jump.
        _clock("stream_time", "now", NEVER),
        _clock("jump_doubts", "doubt"),
        # How many points are in no row yet.
        _clock("pending_count", "waiting"),
        # The times of the latest row, and of the latest row that stopped waiting for late values.
        _clock("last_row_time", "done", NEVER),
        _clock("closed_until", "sealed", NEVER),
        # The latest row's place on the grid, and the interval from the row before.
        _clock("grid_time", "beat", NEVER),
        _clock("last_interval", "interval"),
        # The shorter of the last two intervals, so that one gap does not change it.
        _clock("observed_interval", "pace"),
        _clock("is_off", "stopped"),
        _clock("muted_until", "muted_until", NEVER),
        _clock("restart_rows_left", "resting"),
    ]),

    # Owned by `incidents.transitions`.
    "incidents": Part(("kinds",), [
        Field("phase", "incidents.open", "<i8", KEEP, carry.copy),
        # When it began, and the asset's row count then, which tells apart incidents of equal time.
        Field("started", "incidents.started", "<i8", KEEP, carry.copy),
        Field("started_row", "incidents.row", "<i8", KEEP, carry.copy),
        Field("event_count", "incidents.events", "<i8", KEEP, carry.copy),
        Field("last_event_time", "incidents.latest", "<i8", KEEP, carry.copy),
        Field("cause", "incidents.cause", "<i8", KEEP, carry.copy),
        Field("peak_score", "incidents.peak", "<f8", KEEP, carry.copy),
    ]),
    # Each sensor's summed attribution, and its values at the worst row in the user's units.
    "evidence": Part(("kinds", "sensors"), [
        Field("weight", "evidence.weight", "<f8", KEEP, carry.copy),
        Field("actual", "evidence.actual", "<f8", KEEP, carry.copy),
        Field("expected", "evidence.expected", "<f8", KEEP, carry.copy),
    ]),

    # Owned by `incidents.anomaly`.
    "streaks": Part((), [
        # How many rows in a row have been above the threshold.
        Field("breach_rows", "counters.over", "<i8", CLEAR, carry.copy),
        # Progress towards closing. A new model must see the anomaly end for itself.
        Field("recovery_count", "counters.calm", "<i8", CLEAR, FRESH),
        # The first sensor in the open anomaly's last event.
        Field("leader", "counters.leader", "<i8", KEEP, carry.sensor_number),
    ]),

    # Owned by `incidents.data`.
    "health": Part((), [
        # Whether any sensor's `fault_count` is above 0.
        Field("is_degraded", "counters.ailing", "<i1", KEEP, carry.copy),
        Field("is_silent", "counters.silent", "<i1", KEEP, carry.copy),
    ]),
    "sensor_health": Part(("sensors",), [
        # Progress towards a `data` incident, and the fault for which the sensor is in one.
        Field("fault_count", "probes.doubt", "<i1", KEEP, carry.copy),
        Field("reported_fault", "probes.lost", "<i1", KEEP, carry.copy),
    ]),

    # Owned by `adapt.gate`.
    "is_frozen": Part((), [Field("is_frozen", "counters.frozen", "?", KEEP, carry.copy)]),
    "learnable": Part(("block",), [Field("learnable", "normal", "<f4", CLEAR, FRESH)]),

    # Owned by `adapt.guard`.
    "guard": Part((), [
        # One more than the number of rows in `settling_sum`, or 0 before that has begun.
        Field("settling_rows", "counters.settling", "<i8", CLEAR, FRESH),
        Field("is_unseen", "counters.unknown", "<i1", CLEAR, FRESH, lambda new: new.is_unseen),
        # Whether its first warm-up has set its level, and an operator its reference mean.
        Field("has_started", "counters.warmed", "<i1", CLEAR, carry.copy),
        Field("was_accepted", "counters.accepted", "<i2", CLEAR, carry.copy),
    ]),
    "levels": Part(("sensors",), [
        # The sum of the residuals since an anomaly began or last settled.
        Field("settling_sum", "fault_sum", "<f8", CLEAR, FRESH),
        Field("reference_mean", "home", "<f4", CLEAR, carry.reference_mean, lambda new: new.means),
        Field("level", "level", "<f4", CLEAR, carry.level, lambda new: new.means),
        Field("drift_limit", "tolerance", "<f4", CLEAR, carry.drift_limit,
              lambda new: new.trained.stats.drift_limit),
    ]),

    # Owned by `adapt.weights`.
    "weights": Part(("weights",), [
        Field("weights", "weights", "<f4", CLEAR, FRESH, lambda new: new.trained.stats.weights),
    ]),

    # Owned by `score.imputation`.
    "inputs": Part(("sensors",), [
        # The last good value, the rows since then, and how many values in a row have equalled it.
        Field("last_value", "probes.held", "<f4", KEEP, carry.rescale, lambda new: new.means),
        Field("missing_rows", "probes.missing", "<i4", KEEP, carry.copy),
        Field("repeats", "probes.repeats", "<u4", KEEP, carry.copy),
        # Why that value cannot be used now.
        Field("fault", "probes.flaw", "<i1", KEEP, carry.copy),
    ]),

    # Owned by `score.window`.
    "counts": Part((), [
        Field("rows_seen", "counters.seen", "<i8", KEEP, carry.copy),
        # How many of the window's rows are in use.
        Field("filled", "counters.filled", "<i8", CLEAR, carry.window_length),
    ]),
    "rows": Part(("window", "sensors"), [Field("rows", "rows", "<f4", CLEAR, carry.window_rows)]),

    # Owned by `score.scoring`.
    "averages": Part(("sensors",), [
        # Moving averages of the residuals, whether they are faulty or not.
        Field("fast_ewma", "recent", "<f4", CLEAR, carry.residual),
        Field("slow_ewma", "usual", "<f4", CLEAR, carry.residual),
        # For this many more rows, the detector may remember an imputed value.
        Field("imputed_rows", "probes.stale", "<i1", KEEP, carry.copy),
    ]),
    # Owned by the detector's `score` graph.
    "memory": Part(("memory",), [
        Field("memory", "memory", "<f4", CLEAR, FRESH, lambda new: new.trained.stats.memory),
    ]),
}
# fmt: on


class State(NamedTuple):
    """The arrays of `PARTS`."""

    clocks: Array
    incidents: Array
    evidence: Array
    streaks: Array
    health: Array
    sensor_health: Array
    is_frozen: Array
    learnable: Array
    guard: Array
    levels: Array
    weights: Array
    inputs: Array
    counts: Array
    rows: Array
    averages: Array
    memory: Array


def new_clocks(count: int) -> Array:
    """Return the clocks of new assets, for code that aligns rows with no model."""
    part = PARTS["clocks"]
    return np.full(count, np.array(tuple(field.default for field in part.fields), part.dtype))
