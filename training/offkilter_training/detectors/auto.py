"""The default: the baseline's views, pooled with those of other members."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from offkilter_training.detector import Detector, Settings
from offkilter_training.detectors import detector_type
from offkilter_training.detectors.baseline import Baseline, apply_filters, cross_fit, mean_filters
from offkilter_training.history import History, spread_evenly
from offkilter_training.pooling import View

PROTOTYPES = 128
ROWS_PER_PROTOTYPE = 16
NETWORKS = ("m2n2", "gdn")
BRIEFLY = {"epochs": 5, "epoch_windows": 5000}

Member = Literal["error", "level", "energy", "activity", "shape", "m2n2", "gdn"]


class AutoSettings(Settings):
    members: list[Member] = Field(
        ["error", "level", "energy", "activity", "shape"],
        min_length=1,
        description="The views and networks whose scores are pooled",
    )


class Auto(Baseline[AutoSettings]):
    settings_type = AutoSettings
    views: ClassVar[Mapping[str, View]] = {
        **Baseline.views,
        "shape": View(weight=0.15, rows=2, lasting=False),
        **dict.fromkeys(NETWORKS, View(weight=0.1, rows=4, lasting=False)),
    }
    shape_filters: Tensor
    prototypes: Tensor
    shape_scale: Tensor

    def __init__(self, sensors: Sequence[str], settings: AutoSettings) -> None:
        super().__init__(sensors, settings)
        # A window's shape: means over ever longer spans, less the mean of them all.
        spans = [(a, b - 1) for a, b in pairwise([0, 2, 5, 9, 14, 19, 25, 33])]
        filters = mean_filters(spans, self.history_rows, self.block_rows)
        self.register_buffer("shape_filters", filters - filters.mean(1, keepdim=True))
        for name in ("prototypes", "shape_scale"):
            self.register_buffer(name, torch.zeros(0))
        self._networks: dict[str, Detector[Any]] = {}
        for name in NETWORKS:
            if name in settings.members:
                kind = detector_type(name)
                self._networks[name] = kind(sensors, kind.settings_type.model_validate(BRIEFLY))
        self.registered = nn.ModuleDict(self._networks)

    def chosen_views(self) -> Mapping[str, View]:
        return {name: view for name, view in self.views.items() if name in self.settings.members}

    def fit_more(self, history: History, ends: Tensor, least_error: Tensor) -> dict[str, Tensor]:
        parts, length = ends.split(1024), self.history_rows + 1
        self.shape_scale = torch.where(least_error >= 1, 0.1, 1) * self.gain
        shapes = torch.cat([self._shapes(history.windows(part, length))[:, 0] for part in parts])
        self.prototypes, miss = cross_fit(
            len(shapes),
            fit=lambda rows: _prototypes(shapes[spread_evenly(rows, 4096)]),
            miss=lambda prototypes, rows: self._shape_miss(shapes[rows], prototypes),
        )
        signals = {"shape": miss}
        for name, network in self._networks.items():
            network.fit(history)
            network.eval().requires_grad_(False)
            self.weight_bound += network.weight_bound
            weights = self.first_weights()
            misses = [
                self._network_miss(
                    network, history.windows(part, length), weights.expand(len(part), -1)
                )
                for part in parts
            ]
            signals[name] = torch.cat(misses)[:, 0]
        return signals

    def more_signals(self, rows: Tensor, weights: Tensor) -> dict[str, Tensor]:
        signals = {n: self._network_miss(net, rows, weights) for n, net in self._networks.items()}
        return signals | {"shape": self._shape_miss(self._shapes(rows), self.prototypes)}

    def first_weights(self) -> Tensor:
        adaptive = self._networks.get("m2n2")
        return adaptive.first_weights() if adaptive else super().first_weights()

    def learn(self, rows: Tensor, normal: Tensor, weights: Tensor) -> Tensor:
        adaptive = self._networks["m2n2"]
        return adaptive.learn(rows[:, self.history_rows - adaptive.history_rows :], normal, weights)

    def _shapes(self, rows: Tensor) -> Tensor:
        return apply_filters(self.shape_filters, rows, self.shape_scale)

    def _shape_miss(self, shapes: Tensor, prototypes: Tensor) -> Tensor:
        """Each sensor's distance from the nearest shape seen in training."""
        miss = shapes - prototypes[_nearest(shapes, prototypes)]
        spans = (miss * miss).split(len(self.sensors), -1)  # ONNX Runtime's own mean is slower
        return torch.sqrt(sum(spans[1:], spans[0]) / len(spans))

    def _network_miss(self, network: Detector[Any], rows: Tensor, weights: Tensor) -> Tensor:
        own_rows = rows[:, self.history_rows - network.history_rows :]
        expected: Tensor = network(own_rows, weights, weights[:, :0]).expected
        return (rows[:, self.history_rows :] - expected) * self.gain


def _nearest(shapes: Tensor, prototypes: Tensor) -> Tensor:
    return nn.functional.linear(shapes, prototypes, -prototypes.square().sum(1) / 2).argmax(-1)


def _prototypes(shapes: Tensor) -> Tensor:
    """A few rounds of k-means, from shapes spread through time."""
    count = max(1, min(PROTOTYPES, len(shapes) // ROWS_PER_PROTOTYPE))
    prototypes = spread_evenly(shapes, count)
    for _ in range(4):
        members = _nearest(shapes, prototypes)[:, None].expand_as(shapes)
        prototypes = prototypes.scatter_reduce(0, members, shapes, "mean", include_self=False)
    return prototypes
