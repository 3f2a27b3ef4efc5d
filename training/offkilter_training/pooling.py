"""Pools several views of the sensors into one score, each measured against its own normal."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

MIN_SPREAD = 0.1


class View(NamedTuple):
    """How to read one signal, which has a value per row and sensor."""

    weight: float
    rows: int  # it is smoothed over about this many
    lasting: bool  # smooth each sensor, to find a small lasting bias; or else their joint size
    least_scale: float = 0.05


class Smoother(nn.Module):
    """An exponential mean, as a product of matrices so that a block needs no loop."""

    mixing: Tensor
    fading: Tensor

    def __init__(self, rows: int, block: int) -> None:
        super().__init__()
        age = torch.arange(block)[:, None] - torch.arange(block)
        keep = 1 - 1 / rows
        self.register_buffer("mixing", (keep ** age.clamp(min=0) / rows).tril())
        self.register_buffer("fading", keep ** (age[:, :1] + 1))

    def forward(self, values: Tensor, before: Tensor) -> Tensor:
        """Values [A, R, C] and the mean before them [A, C] -> the mean at each [A, R, C]."""
        rows = torch.arange(values.shape[1], device=values.device)
        return self.mixing[rows][:, rows] @ values + self.fading[rows] * before[:, None]

    def of_one(self, values: Tensor, before: Tensor) -> Tensor:
        """The same for values [A, R] and a mean [A, 1]."""
        rows = torch.arange(values.shape[1], device=values.device)
        return values @ self.mixing[rows][:, rows].T + before * self.fading[rows].T

    def series(self, values: Tensor) -> Tensor:
        """The mean at each row of one long series [rows, C], starting from 0."""
        means = [torch.zeros_like(values[None, :1])]
        for block in values.split(len(self.fading)):
            means.append(self(block[None], means[-1][:, -1]))
        return torch.cat(means[1:], 1)[0]


class _Gauge(nn.Module):
    """One view's excess: 0 up to its median on normal rows, and about 1 at their 99th centile."""

    mean: Tensor
    scale: Tensor

    def __init__(self, view: View, sensors: int, block: int) -> None:
        super().__init__()
        self.view, self.smoother = view, Smoother(view.rows, block)
        self.memory_size = sensors if view.lasting else 1
        self.register_buffer("mean", torch.zeros(sensors))
        self.register_buffer("scale", torch.ones(sensors))
        self.median, self.spread = 0.0, 1.0
        self.active = sensors  # idle sensors must not water down the others

    def fit(self, signal: Tensor, idle: Tensor) -> Tensor:
        """Learn the normal of a signal [rows, sensors], and return its excess."""
        least_scale = torch.where(idle, 1, self.view.least_scale)
        if self.view.lasting:
            self.mean = signal.mean(0)
            signal = signal - self.mean
            # A short history can show less spread than even independent rows would have.
            by_chance = signal.std(0) / (2 * self.view.rows - 1) ** 0.5
            signal = self.smoother.series(signal)
            least_scale = torch.maximum(least_scale, by_chance)
        self.scale = torch.maximum(signal.square().mean(0).sqrt(), least_scale)
        self.active = max(1, int((~idle).sum()))
        size = ((signal / self.scale).square().sum(1) / self.active).sqrt()
        if not self.view.lasting:
            size = self.smoother.series(size[:, None] - 1)[:, 0] + 1
        self.median = float(size.median())
        self.spread = float(size.quantile(0.99)) - self.median + MIN_SPREAD
        return (size - self.median).relu() / self.spread

    def forward(self, signal: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The weighted square of the excess [A, R], its evidence, and the memory after each row.

        What has one value for a row has no third axis, which would slow ONNX Runtime tenfold.
        """
        if self.view.lasting:
            signal = memory = self.smoother(signal - self.mean, memory)
        scaled = signal / self.scale
        squares = scaled * scaled
        mean_square = squares.sum(-1) / self.active
        size = mean_square.sqrt()
        if not self.view.lasting:
            smoothed = self.smoother.of_one(size - 1, memory)
            size, memory = smoothed + 1, smoothed[..., None]
        excess = (size - self.median).relu() * (self.view.weight**0.5 / self.spread)
        part = excess * excess
        return part, squares * (part / (mean_square + 1))[..., None], memory


class Pool(nn.Module):
    """The weighted Euclidean length of the views' excesses."""

    def __init__(self, views: Mapping[str, View], sensors: int, block: int) -> None:
        super().__init__()
        self.names = list(views)
        self._gauges = [_Gauge(view, sensors, block) for view in views.values()]
        self.registered = nn.ModuleList(self._gauges)
        self.memory_sizes = [gauge.memory_size for gauge in self._gauges]

    def fit(self, signals: Sequence[Tensor], idle: Tensor) -> Tensor:
        """Learn from signals of rows that their models did not see, and return their scores.

        `idle` marks the sensors whose spread in training says nothing of their scale.
        """
        parts = [
            gauge.view.weight * gauge.fit(signal, idle).square()
            for gauge, signal in zip(self._gauges, signals, strict=True)
        ]
        return torch.stack(parts).sum(0).sqrt()

    def forward(self, signals: Sequence[Tensor], memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The score, the evidence, and the memory after each row."""
        given = zip(self._gauges, signals, memory.split(self.memory_sizes, 1), strict=True)
        parts, evidence, memories = zip(*(gauge(*own) for gauge, *own in given), strict=True)
        score = sum(parts[1:], parts[0]).sqrt()
        return score, sum(evidence[1:], evidence[0]), torch.cat(memories, -1)
