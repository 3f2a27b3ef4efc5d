"""Ensembles of sparsely connected recurrent autoencoders, independent (IF) or sharing (SF).

Kieu, Yang, Guo and Jensen, "Outlier Detection for Time Series with Recurrent Autoencoder
Ensembles", IJCAI 2019. The paper scores whole windows, which looks ahead; this slides by one row
and scores the newest, which is the decoder's first output.

Members run side by side. Tensors are [members, features, windows], since a member has few
features and the processor works best along a long last axis.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from pydantic import Field
from torch import Tensor, nn

from offkilter_training.detector import Detector, Verdict, sliding_windows
from offkilter_training.fitting import NetworkSettings, fit_windows
from offkilter_training.history import History, spread_evenly

MIN_ERROR = 0.1


class EnsembleSettings(NetworkSettings):
    window: int = Field(16, ge=2, le=64, description="Rows that each member reconstructs")
    members: int = Field(40, ge=1, le=200, description="Autoencoders in the ensemble")
    width: int = Field(8, ge=1, le=128, description="Units in each member's recurrent state")
    longest_skip: int = Field(
        10, ge=1, le=64, description="The most rows that a skip connection reaches back"
    )
    scale_errors: bool = Field(
        True, description="Measure each sensor's error against its usual one; the paper does not"
    )
    # A step trains every member, so these take fewer and longer steps than other networks.
    epochs: int = Field(12, ge=1, description="The most passes over the training windows")
    epoch_windows: int = Field(3000, ge=1, description="The most windows drawn for one pass")
    batch_size: int = Field(32, ge=2, description="Windows per step")
    learning_rate: float = Field(0.01, gt=0, description="Adam's step size")


class SharedSettings(EnsembleSettings):
    sparsity: float = Field(0.005, ge=0, description="Weight of the shared state's L1 penalty")


class Dense(nn.Module):
    """Separate linear layers, applied at once: [layers, in, windows] -> [layers, out, windows]."""

    def __init__(self, layers: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.matrix = nn.Parameter(torch.empty(layers, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(layers, outputs, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.matrix, inputs)


class SparseCells(nn.Module):
    """Two LSTM cells per member: one continues the last state, one the state a skip ago.

    A mask, drawn once, says for each step whether a member takes one, the other or their mean.
    A state is the hidden and the cell vector together, [members, 2 * width, windows].
    """

    shares: Tensor  # [steps, 2, members, 1, 1]

    def __init__(self, sensors: int, skips: Tensor, settings: EnsembleSettings) -> None:
        super().__init__()
        self.width = settings.width
        self.gates = Dense(2 * len(skips), sensors + self.width, 4 * self.width)
        # Members are sorted by skip, so those that reach back equally far are one slice.
        lengths, counts = skips.unique_consecutive(return_counts=True)
        self._skips: list[int] = lengths.tolist()
        self._counts: list[int] = counts.tolist()
        skipping = torch.randint(3, (settings.window, len(skips))) / 2
        skipping[:, 0] = 0  # a plain LSTM, so that an ensemble of one is the usual autoencoder
        self.register_buffer("shares", torch.stack([1 - skipping, skipping], 1)[..., None, None])

    def start(self, state: Tensor) -> list[tuple[Tensor, ...]]:
        """A record of states for `forward`. Skips that reach past its start find this state."""
        return [state.split(self._counts)]

    def forward(self, inputs: Tensor, past: list[tuple[Tensor, ...]]) -> Tensor:
        """The state after `inputs` [2 * members, sensors, windows], which also joins `past`."""
        step = len(past) - 1
        skipped = [past[max(step + 1 - skip, 0)][group] for group, skip in enumerate(self._skips)]
        hidden, cell = torch.cat([*past[step], *skipped]).split(self.width, 1)
        gates, candidate = self.gates(torch.cat([inputs, hidden], 1)).split(3 * self.width, 1)
        keep, write, show = gates.sigmoid().split(self.width, 1)
        cell = keep * cell + write * candidate.tanh()
        branches = torch.cat([show * cell.tanh(), cell], 1).unflatten(0, (2, -1))
        state: Tensor = (self.shares[step] * branches).sum(0)
        past.append(state.split(self._counts))
        return state


EnsembleSettingsT = TypeVar("EnsembleSettingsT", bound=EnsembleSettings)


class Ensemble(Detector[EnsembleSettingsT]):
    """All but the step from the encoders to the decoders."""

    error_scale: Tensor

    def __init__(self, sensors: Sequence[str], settings: EnsembleSettingsT) -> None:
        super().__init__(sensors, settings)
        self.history_rows = settings.window - 1
        longest = min(settings.longest_skip, self.history_rows)
        self.skips = torch.randint(1, longest + 1, (settings.members,)).sort().values
        self.encoder = SparseCells(len(sensors), self.skips, settings)
        self.decoder = SparseCells(len(sensors), self.skips, settings)
        self.output = Dense(settings.members, settings.width, len(sensors))
        self.register_buffer("error_scale", torch.ones(len(sensors)))

    def fit(self, history: History) -> None:
        length = self.settings.window
        fit_windows(self, self.loss, history, length, self.settings)
        self.requires_grad_(False)
        if self.settings.scale_errors:
            ends = spread_evenly(history.ends(length, held_out=True), 2048)
            windows = history.windows(ends, length)
            errors = self.newest_rows(windows) - windows[:, -1]
            self.error_scale = errors.square().mean((0, 1)).sqrt().clamp(min=MIN_ERROR)

    def forward(self, rows: Tensor, weights: Tensor, memory: Tensor) -> Verdict:
        actual = rows[:, self.history_rows :]
        windows = sliding_windows(rows, self.settings.window).flatten(0, 1)
        rebuilt = self.newest_rows(windows).unflatten(1, actual.shape[:2])
        errors = ((actual - rebuilt) / self.error_scale).square()
        return Verdict(_median(errors.mean(-1)).sqrt(), errors.mean(0), rebuilt.mean(0))

    def findings(self) -> dict[str, Any]:
        return {"skips": self.skips.tolist()}

    def loss(self, windows: Tensor) -> Tensor:
        """The sum of the members' squared errors and the penalty, per window."""
        start, penalty = self._hand_over(self._encode(windows))
        rebuilt = torch.stack(self._decode(start, self.settings.window), 1)
        newest_first = windows.flip(1).permute(1, 2, 0).contiguous()
        return ((rebuilt - newest_first).square().sum() + penalty) / len(windows)

    def newest_rows(self, windows: Tensor) -> Tensor:
        """Each member's version of each window's last row: [members, windows, sensors]."""
        start, _ = self._hand_over(self._encode(windows))
        return self._decode(start, 1)[0].mT

    def _hand_over(self, encoded: Tensor) -> tuple[Tensor, Tensor | float]:
        """The decoders' first states from the encoders' last, and what that adds to the loss."""
        return encoded, 0.0

    def _encode(self, windows: Tensor) -> Tensor:
        members = self.settings.members
        state = windows.new_zeros(members, 2 * self.settings.width, windows.shape[0])
        past = self.encoder.start(state)
        for row in windows.permute(1, 2, 0).contiguous().split(1):
            state = self.encoder(row.repeat(2 * members, 1, 1), past)
        return state

    def _decode(self, start: Tensor, steps: int) -> list[Tensor]:
        """Rows from the newest backwards. A decoder is fed its own output, in training too."""
        rows = [start.new_zeros(self.settings.members, len(self.sensors), start.shape[2])]
        past = self.decoder.start(start)
        for _ in range(steps):
            state = self.decoder(torch.cat([rows[-1], rows[-1]]), past)
            rows.append(self.output(state[:, : self.settings.width]))
        return rows[1:]


class IndependentEnsemble(Ensemble[EnsembleSettings]):
    """No weight is shared, so each member's gradient comes from its own error alone."""

    settings_type = EnsembleSettings


class SharedEnsemble(Ensemble[SharedSettings]):
    """Every decoder starts from what all the encoders saw."""

    settings_type = SharedSettings

    def __init__(self, sensors: Sequence[str], settings: SharedSettings) -> None:
        super().__init__(sensors, settings)
        self.share = Dense(settings.members, settings.width, settings.width)
        # Decoders as wide as the shared state would cost the square of the members each.
        self.narrow = Dense(1, settings.members * settings.width, 2 * settings.width)

    def _hand_over(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.share(encoded[:, : self.settings.width]).flatten(0, 1)
        start = self.narrow(shared[None]).tanh().expand_as(encoded)
        return start, self.settings.sparsity * shared.abs().sum()


def _median(values: Tensor) -> Tensor:
    """Along the first axis, in a form that exports."""
    count = values.shape[0]
    return values.topk(count // 2 + 1, dim=0).values[(count - 1) // 2 :].mean(0)
