"""Training data as detectors see it: scaled, filled, detrended, and split in time."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from offkilter.data.columns import Array, Readings
from offkilter.errors import InputError

HELD_OUT_SHARE = 0.25
MIN_WINDOWS = 20


@dataclass(frozen=True)
class Split:
    """Readings sorted by asset and time. The end of each asset's normal rows is held out."""

    readings: Readings
    spans: list[slice]  # each asset's rows
    normal: Array  # [rows] has a value, and is not labelled as a fault
    held_out: Array  # [rows]

    @classmethod
    def of(cls, readings: Readings) -> "Split":
        readings = readings.by_asset()
        edges = np.searchsorted(readings.asset, np.arange(len(readings.assets) + 1))
        spans = [slice(start, end) for start, end in pairwise(edges)]
        normal = np.isfinite(readings.values).sum(axis=1) > 0
        if readings.labels is not None:
            normal &= ~readings.labels
        held_out = np.zeros(len(readings), bool)
        for span in spans:
            held_out[span] = np.cumsum(normal[span]) > (1 - HELD_OUT_SHARE) * normal[span].sum()
        return cls(readings, spans, normal, held_out)

    def window_ends(self, length: int, *, held_out: bool, with_faults: bool = False) -> Array:
        """The rows of one part that end `length` normal rows in a row of one asset."""
        index = np.arange(len(self.normal))
        run_start = np.zeros_like(index) if with_faults else np.where(self.normal, 0, index + 1)
        for span in self.spans:
            run_start[span.start] = max(run_start[span.start], span.start)
        whole = index - np.maximum.accumulate(run_start) + 1 >= length
        ends = np.flatnonzero(whole & (self.held_out == held_out))
        if len(ends) < MIN_WINDOWS:
            needed = max(
                (length + MIN_WINDOWS) / (1 - HELD_OUT_SHARE), MIN_WINDOWS / HELD_OUT_SHARE
            )
            raise InputError(
                f"too little data: found {self.normal.sum()} normal rows of {len(self.spans)} "
                f"asset(s), and this detector needs {needed:.0f} in a row from one asset; "
                "train on a longer history"
            )
        return ends


@dataclass(frozen=True)
class History:
    split: Split
    rows: Tensor  # [rows, sensors] on the training device

    @property
    def labels(self) -> Tensor | None:
        labels = self.split.readings.labels
        return None if labels is None else torch.tensor(labels, device=self.rows.device)

    def ends(self, length: int, *, held_out: bool = False, with_faults: bool = False) -> Tensor:
        """Indices of the last rows of all windows of `length` rows, in time order."""
        ends = self.split.window_ends(length, held_out=held_out, with_faults=with_faults)
        return torch.tensor(ends, device=self.rows.device)

    def windows(self, ends: Tensor, length: int) -> Tensor:
        """[ends, length, sensors]"""
        return self.rows[ends[:, None] + torch.arange(1 - length, 1, device=ends.device)]


def spread_evenly(ends: Tensor, most: int) -> Tensor:
    """At most `most` of `ends`, from all through them."""
    return ends[:: -(-len(ends) // most)]
