"""How the fields that depend on a model's scaling or sensors carry over to another model.

`fields.py` names one of these functions for each field. Each takes the field's old values, for
all assets at once, and returns the new ones.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.incidents.transitions import OPEN, SHIFT
from offkilter.protocol.state import StateSchema


@dataclass
class Transfer:
    """Some assets on their way to another model. Its arrays have only the shared sensors."""

    source: StateSchema
    trained: ModelArtifact
    old: dict[str, Array]  # By field name.
    new: dict[str, Array]  # The fields carried so far, and the defaults of the others.

    def __post_init__(self) -> None:
        columns = {name: column for column, name in enumerate(self.trained.sensors)}
        self.new_column = np.array([columns.get(name, -1) for name in self.source.sensors])
        self.old_shared = np.flatnonzero(self.new_column >= 0)
        self.new_shared = self.new_column[self.old_shared]
        stats = self.trained.stats
        centre, scale = stats.centre[self.new_shared], stats.scale[self.new_shared]
        self.ratio = np.take(self.source.scale, self.old_shared) / scale
        self.offset = (np.take(self.source.centre, self.old_shared) - centre) / scale


Carry = Callable[[Transfer, Array], Array]


def copy(transfer: Transfer, old: Array) -> Array:
    return old


def rescale(transfer: Transfer, old: Array) -> Array:
    """Keep the same value in the user's units."""
    return np.asarray(old * transfer.ratio + transfer.offset)


def sensor_number(transfer: Transfer, old: Array) -> Array:
    return np.asarray(np.maximum(transfer.new_column[old], 0))


def reference_mean(transfer: Transfer, old: Array) -> Array:
    """The new model's own comes first, unless it has none or an operator has accepted another."""
    new = transfer.new
    is_kept = new["was_accepted"] | (new["is_unseen"] & new["has_started"])
    return np.where(is_kept[:, None], rescale(transfer, old), new["reference_mean"])


def level(transfer: Transfer, old: Array) -> Array:
    follows = transfer.new["has_started"] * (transfer.trained.adaptation.trend_rate > 0)
    return np.where(follows[:, None], rescale(transfer, old), transfer.new["reference_mean"])


def drift_limit(transfer: Transfer, old: Array) -> Array:
    """A limit that has shrunk for an open shift stays shrunk, so that the shift stays open."""
    default, has_shift = transfer.new["drift_limit"], transfer.old["phase"][:, SHIFT, None] == OPEN
    return np.where(has_shift, np.minimum(default, old * transfer.ratio), default)


def residual(transfer: Transfer, old: Array) -> Array:
    """Measure a distance from the old level from the new level instead."""
    move = rescale(transfer, transfer.old["level"]) - transfer.new["level"]
    return np.asarray(old * transfer.ratio + (move if old.ndim == 2 else move[:, None]))


def window_length(transfer: Transfer, old: Array) -> Array:
    """Rows of another grid would mislead the detector, so the window then fills afresh."""
    trained = transfer.trained
    is_same_grid = math.isclose(transfer.source.step, trained.timing.step, rel_tol=0.1)
    return np.asarray(np.minimum(old, trained.window.history_rows * is_same_grid))


def window_rows(transfer: Transfer, old: Array) -> Array:
    """Keep the newest rows, at the start of the window."""
    first = transfer.old["filled"] - transfer.new["filled"]
    places = first[:, None] + np.arange(transfer.new["rows"].shape[1])
    kept = np.take_along_axis(old, np.minimum(places, old.shape[1] - 1)[..., None], axis=1)
    return residual(transfer, kept)


def pending_points(transfer: Transfer, points: Array) -> Array:
    """Renumber the sensors of one asset's points, and drop those that the new model lacks."""
    columns = np.append(transfer.new_column, len(transfer.trained.sensors))
    points = points[columns[points["sensor"]] >= 0]
    points["sensor"] = columns[points["sensor"]]
    return np.sort(points, order=["time", "sensor"])
