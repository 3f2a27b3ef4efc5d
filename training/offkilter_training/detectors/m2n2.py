"""M2N2: an autoencoder that keeps learning from the rows that it judges normal.

Kim, Park and Choo, "When Model Meets New Normals", AAAI 2024. The paper scores whole windows,
which looks ahead; this slides by one row and scores the newest. The engine does the detrending.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from offkilter_training.detector import Detector, Verdict, sliding_windows
from offkilter_training.fitting import NetworkSettings, fit_windows
from offkilter_training.history import History, spread_evenly

MIN_WIDTH = 8
MIN_ERROR = 0.1


class M2N2Settings(NetworkSettings):
    window: int = Field(12, ge=2, le=256, description="Rows in the autoencoder's input")
    latent: int = Field(128, ge=1, description="Width of the middle layer")
    adapt: Literal["output", "all", "none"] = Field(
        "output", description="The layers that each asset adapts; the paper adapts all"
    )
    adapt_rate: float = Field(0.005, gt=0, description="Size of the gradient step")
    adapt_rows: int = Field(32, ge=2, le=256, description="Rows between adaptation steps")
    adapt_bound: float = Field(
        0.25, gt=0, description="How far adapted weights may move, as a share of their norm"
    )
    undo_bad_steps: bool = Field(
        True, description="Take back a step that makes its own rows fit worse; the paper does not"
    )
    trend_takes_faults: bool = Field(
        False, description="Let anomalous rows move the level too, as the paper does"
    )
    scale_errors: bool = Field(
        True, description="Measure each sensor's error against its usual one; the paper does not"
    )


class M2N2(Detector[M2N2Settings]):
    settings_type = M2N2Settings
    error_scale: Tensor

    def __init__(self, sensors: Sequence[str], settings: M2N2Settings) -> None:
        super().__init__(sensors, settings)
        self.history_rows = settings.window - 1
        self.block_rows = settings.adapt_rows
        self.trend_takes_faults = settings.trend_takes_faults
        size = settings.window * len(sensors)
        half, quarter = max(size // 2, MIN_WIDTH), max(size // 4, MIN_WIDTH)
        widths = [size, half, quarter, settings.latent, quarter, half, size]
        self.layers = nn.ModuleList(nn.Linear(*shape) for shape in pairwise(widths))
        self.register_buffer("error_scale", torch.ones(len(sensors)))
        adapted = {"none": 0, "output": 1, "all": len(self.layers)}[settings.adapt]
        self._shared = len(self.layers) - adapted

    def fit(self, history: History) -> None:
        length = self.settings.window

        def loss(windows: Tensor) -> Tensor:
            return (self._reconstruct(windows) - windows).square().mean()

        fit_windows(self, loss, history, length, self.settings)
        self.requires_grad_(False)
        self.weight_bound = self.settings.adapt_bound * float(self.first_weights().norm())
        if self.settings.scale_errors:
            ends = spread_evenly(history.ends(length, held_out=True), 4096)
            windows = history.windows(ends, length)
            errors = (self._reconstruct(windows) - windows)[:, -1]
            self.error_scale = errors.square().mean(0).sqrt().clamp(min=MIN_ERROR)

    def forward(self, rows: Tensor, weights: Tensor, memory: Tensor) -> Verdict:
        expected = _activations(self._shared_part(rows), self._own_layers(weights))[-1]
        evidence = ((rows[:, self.history_rows :] - expected) / self.error_scale).square()
        return Verdict(evidence.mean(-1).sqrt(), evidence, expected)

    def learn(self, rows: Tensor, normal: Tensor, weights: Tensor) -> Tensor:
        """A step of plain SGD on the normal rows' squared error, undone if it does not help.

        The backward pass is written out, so that it is an ordinary ONNX graph.
        """
        features, actual = self._shared_part(rows), rows[:, self.history_rows :]
        layers = self._own_layers(weights)
        *inputs, expected = _activations(features, layers)
        error = (expected - actual) * normal[..., None]

        slope = error * (2 / (self.block_rows * len(self.sensors)))
        gradient: list[Tensor] = []
        for given, matrix in zip(reversed(inputs), reversed(layers), strict=True):
            gradient = [(given.mT @ slope).flatten(1), *gradient]
            slope = ((slope @ matrix.mT) * (given > 0))[..., :-1]
        stepped = weights - self.settings.adapt_rate * torch.cat(gradient, 1)
        if not self.settings.undo_bad_steps:
            return stepped

        after = (_activations(features, self._own_layers(stepped))[-1] - actual) * normal[..., None]
        helps = after.square().sum((1, 2)) <= error.square().sum((1, 2))
        return torch.where(helps[:, None], stepped, weights)

    def first_weights(self) -> Tensor:
        parts = [
            part.flatten() for layer in self._serving_layers()[self._shared :] for part in layer
        ]
        return torch.cat(parts) if parts else torch.zeros(0)

    def _reconstruct(self, windows: Tensor) -> Tensor:
        hidden = windows.flatten(1)
        for layer in self.layers[:-1]:
            hidden = layer(hidden).relu()
        output: Tensor = self.layers[-1](hidden)
        return output.view_as(windows)

    def _serving_layers(self) -> list[tuple[Tensor, Tensor]]:
        """Each layer's matrix [in, out] and bias, the last cut down to the newest row."""
        parameters = list(self.layers.parameters())
        *layers, (matrix, bias) = zip(parameters[::2], parameters[1::2], strict=True)
        newest = slice(-len(self.sensors), None)
        return [(m.T, b) for m, b in [*layers, (matrix[newest], bias[newest])]]

    def _shared_part(self, rows: Tensor) -> Tensor:
        """The output of the layers that all assets share."""
        windows = sliding_windows(rows, self.settings.window)
        hidden = windows.flatten(2).flatten(0, 1)  # with two axes, a layer is one ONNX operator
        for depth, (matrix, bias) in enumerate(self._serving_layers()[: self._shared], 1):
            hidden = nn.functional.linear(hidden, matrix.T, bias)
            hidden = hidden.relu() if depth < len(self.layers) else hidden
        return torch.unflatten(hidden, 0, windows.shape[:2])

    def _own_layers(self, weights: Tensor) -> list[Tensor]:
        """Each asset's vector of weights, as matrices [A, in + 1, out] that end with the bias."""
        layers, start = [], 0
        for matrix, bias in self._serving_layers()[self._shared :]:
            end = start + matrix.numel() + bias.numel()
            layers.append(weights[:, start:end].unflatten(1, (-1, len(bias))))
            start = end
        return layers


def _activations(features: Tensor, layers: list[Tensor]) -> list[Tensor]:
    """The input of each layer, with a 1 for its bias, and the output of the last."""
    values = [features]
    for depth, matrix in enumerate(layers, 1):
        values[-1] = torch.cat([values[-1], torch.ones_like(values[-1][..., :1])], -1)
        output = values[-1] @ matrix
        values.append(output.relu() if depth < len(layers) else output)
    return values
