"""Everything that training hands to the engine.

Values are scaled: `(value - centre) / scale`. A detector sees them less the asset's level.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from offkilter.data.columns import Array
from offkilter.engine.timing import Timing


class Rules(NamedTuple):
    """When to alarm and how fast to adapt. All lengths count one asset's rows."""

    history_rows: int  # earlier rows that a score needs; also the warm-up
    block_rows: int  # rows between adaptation steps
    threshold: float  # the raw score that is reported as 1.0
    calm_score: float  # below this reported score, an asset behaves as it did in training
    open_rows: int  # rows in a row above the threshold that open an incident
    close_rows: int  # calm rows that close it, if none alarms in between
    settle_rows: int  # an anomaly this long is taken as a new level, and reported as a shift
    trend_rate: float  # the share of its distance that the level moves towards each row
    trend_takes_faults: bool  # as in the M2N2 paper; otherwise only normal rows move the level
    weight_bound: float  # how far adapted weights may be from the trained ones (Euclidean)


class Normal(NamedTuple):
    """The frozen picture of normal. Arrays are [sensors] and float32 unless noted."""

    centre: Array  # float64, in the user's units
    scale: Array  # float64, in the user's units
    homes: Array  # [assets, sensors] the normal level of each asset seen in training
    noise: Array  # spread of rows around the level
    step_limit: Array  # a short-run mean this far from the level is anomalous
    drift_limit: Array  # a level this far from home is a shift
    relations: Array  # [sensors, sensors] drift -> the part the others do not explain, per limit
    start_gain: Array  # [2, sensors] share of the warm-up mean taken as level (0) or home (1)
    start_limit: Array  # [2, sensors] and the most that may be taken
    hold_rows: Array  # int64, how long a value stands when no new one comes
    stuck_rows: Array  # int64, how many repeats of a value show that its sensor is stuck
    leeway: Array  # how many times higher normal rows score without the sensor
    weights: Array  # [weights] each asset's first copy of what the `learn` graph adapts
    memory: Array  # [memory] each asset's first copy of what the `score` graph carries


@dataclass(frozen=True)
class Trained:
    """A trained detector.

    With A assets, H = `history_rows`, R new rows (at most K = `block_rows`) and D sensors:

    - `score`: rows [A, H + R, D], weights, memory -> score [A, R], evidence [A, R, D],
      expected [A, R, D] and perhaps new_memory [A, R, memory]. Trailing rows may be padding.
    - `learn` (optional): rows [A, H + K, D], normal [A, K], weights -> new_weights.

    A graph leaves out the inputs that it does not need.
    """

    detector: str
    sensors: list[str]
    assets: list[str]
    rules: Rules
    timing: Timing
    normal: Normal = field(repr=False)
    graphs: dict[str, bytes] = field(repr=False)
    training: dict[str, Any] = field(default_factory=dict)  # how it was made; plain JSON
    version: str = ""
