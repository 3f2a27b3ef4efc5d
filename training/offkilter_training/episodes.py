"""Short labelled stretches of history, for a detector that learns from faults."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from offkilter.data.columns import Array
from offkilter.errors import InputError
from offkilter_training.faults import FAULT_ROWS, add_fault
from offkilter_training.history import History

MAX_BLEND = 0.6
MAX_STRAY = 6.0  # in standard deviations


class Episodes(NamedTuple):
    rows: Tensor  # [episodes, length, sensors]
    labels: Tensor  # [episodes, length] true on a fault


class EpisodeSource:
    """Draws from one part of a history. Half of the episodes hold a fault, however rare faults are.

    With their true share, a learner seldom meets one and settles on never raising the alarm.
    """

    def __init__(
        self, history: History, length: int, *, held_out: bool, inject: bool, roughen: bool
    ) -> None:
        self._history, self._length = history, length
        self._inject, self._roughen = inject, roughen
        self._normal = history.ends(length, held_out=held_out)
        labels = history.labels
        self._labels = torch.zeros_like(history.rows[:, 0]).bool() if labels is None else labels
        # Where every fault lies in the other part, sharing them beats having none.
        own, other = self._faulty_ends(held_out), self._faulty_ends(not held_out)
        self._faulty = own if len(own) or inject else other
        if not len(self._faulty) and not inject:
            found = "has no label column" if labels is None else "has no usable labelled fault"
            raise InputError(
                f"ptad learns from labelled faults, and this data {found}: name one with "
                "--label-column, learn from made-up faults with --set inject_faults=true, "
                "or choose another detector"
            )
        self._rng = np.random.default_rng(int(torch.randint(2**31, ())))

    def draw(self, count: int) -> Episodes:
        faulty = count // 2
        made_up = 0 if not self._inject else faulty // 2 if len(self._faulty) else faulty
        real = faulty - made_up
        ends = torch.cat([self._pick(self._normal, count - real), self._pick(self._faulty, real)])
        rows = self._history.windows(ends, self._length).cpu().numpy()
        labels = self._labels[ends[:, None] + torch.arange(1 - self._length, 1).to(ends)]
        if self._roughen:
            self._add_roughness(rows)
        spread = np.ones(rows.shape[2])  # rows are scaled
        for episode in range(made_up):
            start = self._rng.integers(self._length - FAULT_ROWS[0])
            fault = slice(start, start + self._rng.integers(*FAULT_ROWS, endpoint=True))
            labels[episode, fault] = add_fault(rows[episode, fault], spread, self._rng)
        return Episodes(torch.tensor(rows, device=labels.device), labels)

    def _add_roughness(self, rows: Array) -> None:
        """Blend a little of another normal stretch into each episode, and add one stray value.

        Otherwise all that lies beyond the history's extremes is a fault, and the learner takes
        the first rare value that it meets for the start of one.
        """
        count, length, sensors = rows.shape
        others = self._history.windows(self._pick(self._normal, count), length).cpu().numpy()
        rows += self._rng.uniform(-MAX_BLEND, MAX_BLEND, (count, 1, 1)) * others
        row, sensor = self._rng.integers([length, sensors], size=(count, 2)).T
        rows[np.arange(count), row, sensor] = self._rng.uniform(-1, 1, count) * MAX_STRAY

    def _faulty_ends(self, held_out: bool) -> Tensor:
        ends = self._history.ends(self._length, held_out=held_out, with_faults=True)
        faults_before = torch.nn.functional.pad(self._labels.cumsum(0), (1, 0))
        return ends[faults_before[ends + 1] > faults_before[ends + 1 - self._length]]

    def _pick(self, ends: Tensor, count: int) -> Tensor:
        return ends[torch.tensor(self._rng.integers(len(ends), size=count))]
