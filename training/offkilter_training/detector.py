"""What a detector must provide. The engine, guard, calibration and export do the rest."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from offkilter.data.columns import Array
from offkilter_training.history import History


class Settings(BaseModel):
    """Settings that every detector has."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    false_incidents_per_week: float = Field(
        0.1, gt=0, description="False incidents per asset per week that the threshold aims at"
    )
    shortest_fault_rows: int = Field(
        3, ge=1, le=10_000, description="Rows in a row above the threshold that open an incident"
    )
    settle_rows: int = Field(
        1000, ge=50, description="An anomaly that lasts this long at a new level becomes a shift"
    )
    trend_rows: float = Field(
        500, gt=1, description="The level follows harmless drift over about this many rows"
    )
    detrend: bool = Field(True, description="Follow each asset's level")
    interval_seconds: float | None = Field(
        None, gt=0, le=1e8, description="From row to row; by default, as the busiest sensor reports"
    )
    hold_seconds: float | None = Field(
        None, ge=0, description="How long a value stands; by default, measured for each sensor"
    )
    silence_seconds: float | None = Field(
        None, gt=0, le=1e9, description="With no reading for this long, an asset is silent"
    )
    off_when: str | None = Field(
        None, description="While this holds, such as `rpm < 50`, nothing is scored or learned"
    )
    restart_rows: int = Field(
        60, ge=0, le=10**9, description="Rows left out after an asset was off or muted"
    )


class Verdict(NamedTuple):
    """A detector's view of R new rows of each of A assets."""

    score: Tensor  # [A, R] at least 0, and growing in proportion to the deviation
    evidence: Tensor  # [A, R, sensors] at least 0: each sensor's part in the score
    expected: Tensor  # [A, R, sensors]
    new_memory: Tensor | None = None  # [A, R, memory] after each row


SettingsT = TypeVar("SettingsT", bound=Settings)


class Detector(torch.nn.Module, ABC, Generic[SettingsT]):
    """Scores scaled, detrended rows. A row's verdict must not depend on later rows."""

    settings_type: ClassVar[type[Settings]]

    history_rows: int  # earlier rows that a verdict needs
    block_rows: int = 32  # the most new rows in one call, and the rows between `learn` steps
    threshold: float | None = None  # set in `fit` to replace the calibrated one
    least_threshold: float = 0.1  # in case the held-out scores are nearly all 0
    unseen_scores: Array | None = None  # set in `fit` to calibrate on these cross-fitted scores
    trend_takes_faults: bool = False  # as in the M2N2 paper; training rows are then not detrended
    weight_bound: float = 0.0  # how far `learn` may take the weights from `first_weights`

    def __init__(self, sensors: Sequence[str], settings: SettingsT) -> None:
        super().__init__()
        self.sensors = sensors
        self.settings = settings

    @abstractmethod
    def fit(self, history: History) -> None:
        """Learn what is normal."""

    @abstractmethod
    def forward(self, rows: Tensor, weights: Tensor, memory: Tensor) -> Verdict:
        """Judge the last R of `rows` [A, history_rows + R, sensors]."""

    def learn(self, rows: Tensor, normal: Tensor, weights: Tensor) -> Tensor:
        """Each asset's weights after a step on a full block, where `normal` [A, block] is 1."""
        return weights

    def first_weights(self) -> Tensor:
        """What `learn` adapts for each asset, as one vector. Empty if nothing is."""
        return torch.zeros(0)

    def first_memory(self) -> Tensor:
        """What `forward` carries from each row of an asset to the next."""
        return torch.zeros(0)

    def findings(self) -> dict[str, Any]:
        """Plain JSON about what was learned, for the manifest."""
        return {}


def sliding_windows(rows: Tensor, length: int) -> Tensor:
    """[A, T, sensors] -> [A, T - length + 1, length, sensors], in a form that exports."""
    starts = torch.arange(rows.shape[1] - length + 1, device=rows.device)
    return rows[:, starts[:, None] + torch.arange(length, device=rows.device)]
