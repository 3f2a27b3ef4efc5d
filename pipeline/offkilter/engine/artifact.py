"""Everything that training hands to the engine.

The engine works on scaled values: `(value - centre) / scale`. A detector sees those less the
asset's level. All lengths count the rows of one asset.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from offkilter.data.columns import Array
from offkilter.engine.align.timing import Timing


class WindowSize(NamedTuple):
    history_rows: int  # A score needs this many earlier rows, so this is also the warm-up.
    block_rows: int  # An asset adapts once after each block of this many rows.


class AlertPolicy(NamedTuple):
    """When an anomaly opens and closes."""

    threshold: float  # This raw score is reported as 1.0.
    recovered_score: float  # Below this reported score, an asset behaves as it did in training.
    open_rows: int  # This many rows in a row above the threshold open an incident.
    close_rows: int  # This many recovered rows close it, if none alarms in between.


class AdaptationPolicy(NamedTuple):
    """How fast an asset adapts, and how far."""

    trend_rate: float  # The level moves towards each row by this share of the distance.
    trend_takes_faults: bool  # Anomalous rows move the level too, as in the M2N2 paper.
    settle_rows: int  # An anomaly this long is taken as a new level, and reported as a shift.
    weight_bound: float  # Adapted weights stay within this Euclidean distance of the trained ones.


class BaselineStats(NamedTuple):
    """The frozen picture of normal. Arrays are [sensors], scaled and float32 unless noted."""

    centre: Array  # float64, in the user's units.
    scale: Array  # float64, in the user's units.
    asset_means: Array  # [assets, sensors]: the reference mean of each asset seen in training.
    noise: Array  # The spread of rows around the level.
    jump_limit: Array  # A short-run mean this far from the level is anomalous.
    drift_limit: Array  # A level this far from the reference mean is a shift.
    relations: Array  # [sensors, sensors]: maps a drift to its unexplained part, in limits.
    start_gain: Array  # [2, sensors]: the warm-up mean's share in the level (0) and reference (1).
    start_limit: Array  # [2, sensors]: the most that either may take from it.
    hold_rows: Array  # int64: how long a value stands when no new one comes.
    stuck_rows: Array  # int64: how many repeats of a value show that its sensor is stuck.
    missing_inflation: Array  # How many times higher normal rows score without the sensor.
    weights: Array  # [weights]: each asset's first copy of what the `learn` graph adapts.
    memory: Array  # [memory]: each asset's first copy of what the `score` graph carries.


@dataclass(frozen=True)
class ModelArtifact:
    """A trained detector.

    With A assets, H = `history_rows`, R new rows (at most K = `block_rows`) and D sensors, its
    ONNX graphs are:

    - `score`: rows [A, H + R, D], weights, memory -> score [A, R], evidence [A, R, D],
      expected [A, R, D] and perhaps new_memory [A, R, memory]. Trailing rows may be padding.
    - `learn` (optional): rows [A, H + K, D], normal [A, K], weights -> new_weights.

    A graph leaves out the inputs that it does not need.
    """

    detector: str
    sensors: list[str]
    assets: list[str]
    timing: Timing
    window: WindowSize
    alerts: AlertPolicy
    adaptation: AdaptationPolicy
    stats: BaselineStats = field(repr=False)
    graphs: dict[str, bytes] = field(repr=False)
    training: dict[str, Any] = field(default_factory=dict)  # How it was made, as plain JSON.
    version: str = ""  # A hash of `files`.
    # The files that it was read from. Saving copies them, so an old model keeps its version.
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
