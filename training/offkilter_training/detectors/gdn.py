"""GDN: forecasts each sensor from its neighbours in a learned graph, and scores the worst miss.

Deng and Hooi, "Graph Neural Network-Based Anomaly Detection in Multivariate Time Series",
AAAI 2021. What counts as a usual error is fixed on held-out rows, never on those being scored.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from pydantic import ConfigDict, Field
from torch import Tensor, nn

from offkilter.errors import InputError
from offkilter_training.detector import Detector, Verdict, sliding_windows
from offkilter_training.fitting import NetworkSettings, fit_windows
from offkilter_training.history import History, spread_evenly

SPREAD_MARGIN = 0.1  # added to each error's spread, so that a quiet sensor does not outshout all
NO_EDGE = -1e30  # an attention logit that no wild value outweighs


class GDNSettings(NetworkSettings):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # YAML reads a sensor named 7 as a number

    window: int = Field(5, ge=1, le=256, description="Earlier rows that a forecast is made from")
    embedding: int = Field(64, ge=2, le=1024, description="Length of each sensor's embedding")
    neighbours: int = Field(5, ge=1, description="The most other sensors that one forecast uses")
    edges: dict[str, list[str]] = Field(
        {},
        description="The only sensors that a sensor may depend on, as {flow: [power, speed]}. "
        "A sensor with no entry may depend on any",
    )
    graph: Literal["learned", "complete"] = Field(
        "learned", description="Keep the most similar `neighbours`, or every edge that is allowed"
    )
    attention: bool = Field(True, description="Weigh neighbours row by row; otherwise all alike")
    smoothing_rows: int = Field(4, ge=1, le=256, description="Rows that errors are averaged over")
    dropout: float = Field(0.2, ge=0, lt=1, description="Share of features dropped in training")
    epoch_windows: int = Field(5000, ge=1, description="The most windows drawn for one pass")
    batch_size: int = Field(64, ge=4, description="Windows per step; batch norm needs several")


class GDN(Detector[GDNSettings]):
    settings_type = GDNSettings
    usual_error: Tensor
    error_spread: Tensor

    def __init__(self, sensors: Sequence[str], settings: GDNSettings) -> None:
        super().__init__(sensors, settings)
        self.history_rows = settings.window + settings.smoothing_rows - 1
        self.network: _Network | _Frozen = _Network(_allowed(sensors, settings.edges), settings)
        self.register_buffer("usual_error", torch.zeros(len(sensors)))
        self.register_buffer("error_spread", torch.ones(len(sensors)))
        self._neighbours: dict[str, list[dict[str, Any]]] = {}

    def fit(self, history: History) -> None:
        network, length = self.network, self.settings.window + 1
        assert isinstance(network, _Network)

        def loss(windows: Tensor) -> Tensor:
            return nn.functional.mse_loss(network(windows[:, :-1].mT), windows[:, -1])

        fit_windows(network, loss, history, length, self.settings)
        self.network = frozen = _Frozen(network.requires_grad_(False))

        ends = spread_evenly(history.ends(length, held_out=True), 4096)
        batches = history.windows(ends, length).split(self.settings.batch_size)
        errors = torch.cat([(frozen(b[:, :-1].mT) - b[:, -1]).abs() for b in batches])
        low, self.usual_error, high = errors.quantile(errors.new_tensor([0.25, 0.5, 0.75]), dim=0)
        self.error_spread = high - low + SPREAD_MARGIN
        attention = sum(frozen.attention(b[:, :-1].mT).sum(0) for b in batches) / len(ends)
        self._name_neighbours(frozen.edge_logits == 0, torch.as_tensor(attention))

    def forward(self, rows: Tensor, weights: Tensor, memory: Tensor) -> Verdict:
        window, smoothing = self.settings.window, self.settings.smoothing_rows
        forecast = self.network(sliding_windows(rows[:, :-1], window).mT)
        deviation = ((rows[:, window:] - forecast).abs() - self.usual_error) / self.error_spread
        smoothed = sliding_windows(deviation, smoothing).mean(2).relu()
        return Verdict(smoothed.amax(-1), smoothed.square(), forecast[:, smoothing - 1 :])

    def findings(self) -> dict[str, Any]:
        return {"neighbours": self._neighbours}

    def _name_neighbours(self, edges: Tensor, attention: Tensor) -> None:
        for own, sensor in enumerate(self.sensors):
            linked, weights = edges[own].tolist(), attention[own].tolist()
            self._neighbours[sensor] = [
                {"name": self.sensors[other], "weight": round(weights[other], 4)}
                for other in attention[own].argsort(descending=True, stable=True).tolist()
                if linked[other] and other != own
            ]


class _Network(nn.Module):
    """The forecaster as it is trained: pasts [windows, sensors, rows] -> [windows, sensors]."""

    allowed: Tensor

    def __init__(self, allowed: Tensor, settings: GDNSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.embedding
        self.register_buffer("allowed", allowed)
        self.embeddings = nn.Parameter((2 * torch.rand(len(allowed), width) - 1) / width**0.5)
        self.project = nn.Parameter(nn.init.xavier_uniform_(torch.empty(settings.window, width)))
        # Two columns: what a sensor adds to an edge's logit as its target, and as its source.
        self.attend_features = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, 2)))
        self.attend_embeddings = nn.Parameter(torch.zeros(width, 2))
        self.first_norm, self.second_norm = nn.BatchNorm1d(width), nn.BatchNorm1d(width)
        self.output = nn.Linear(width, 1)

    def forward(self, pasts: Tensor) -> Tensor:
        attention = _attention(pasts, *self.attention_terms(), self.edge_logits())
        # The projection is linear, so the short pasts are mixed rather than the wide features.
        features = attention @ pasts @ self.project
        features = self.first_norm(features.flatten(0, 1)).relu().view_as(features)
        hidden = self.second_norm((features * self.embeddings).flatten(0, 1)).relu()
        hidden = nn.functional.dropout(hidden, self.settings.dropout, self.training)
        forecast: Tensor = self.output(hidden)
        return forecast.view(pasts.shape[:2])

    def attention_terms(self) -> tuple[Tensor, Tensor]:
        """The weights [rows, 2] and biases [sensors, 2] that make logits of a sensor's past."""
        on = float(self.settings.attention)
        return (
            on * self.project @ self.attend_features,
            on * self.embeddings @ self.attend_embeddings,
        )

    @torch.no_grad()
    def edge_logits(self) -> Tensor:
        """[target, source]: 0 on an edge, and from each sensor to itself; elsewhere NO_EDGE."""
        edges = self.allowed
        if self.settings.graph == "learned":
            directions = nn.functional.normalize(self.embeddings)
            similarity = (directions @ directions.T).masked_fill(~edges, -torch.inf)
            nearest = similarity.topk(min(self.settings.neighbours, len(edges))).indices
            edges = edges & torch.zeros_like(edges).scatter(1, nearest, True)
        return torch.where(edges, 0.0, NO_EDGE).fill_diagonal_(0)


class _Frozen(nn.Module):
    """A trained `_Network` with its graph fixed and its batch norms folded into the weights."""

    def __init__(self, network: _Network) -> None:
        super().__init__()
        self.edge_logits = nn.Buffer(network.edge_logits())
        self.attend_weights, self.attend_biases = map(nn.Buffer, network.attention_terms())
        first_gain, first_shift = _gain_and_shift(network.first_norm)
        second_gain, second_shift = _gain_and_shift(network.second_norm)
        self.project = nn.Buffer(network.project * first_gain)
        self.gains = nn.Buffer(network.embeddings * second_gain)
        self.first_shift, self.second_shift = nn.Buffer(first_shift), nn.Buffer(second_shift)
        self.output = network.output

    def forward(self, pasts: Tensor) -> Tensor:
        features = (self.attention(pasts) @ pasts @ self.project + self.first_shift).relu()
        forecast: Tensor = self.output((features * self.gains + self.second_shift).relu())
        return forecast.squeeze(-1)

    def attention(self, pasts: Tensor) -> Tensor:
        return _attention(pasts, self.attend_weights, self.attend_biases, self.edge_logits)


def _attention(pasts: Tensor, weights: Tensor, biases: Tensor, edge_logits: Tensor) -> Tensor:
    """[..., sensors, rows] -> [..., target, source], each target's weights summing to 1."""
    as_target, as_source = (pasts @ weights + biases).split(1, -1)
    return (nn.functional.leaky_relu(as_target + as_source.mT, 0.2) + edge_logits).softmax(-1)


def _gain_and_shift(norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    assert norm.running_mean is not None
    assert norm.running_var is not None
    gain = norm.weight / (norm.running_var + norm.eps).sqrt()
    return gain, norm.bias - gain * norm.running_mean


def _allowed(sensors: Sequence[str], edges: Mapping[str, list[str]]) -> Tensor:
    """[target, source]: whether one sensor may be a neighbour of another."""
    named = {*edges, *(source for sources in edges.values() for source in sources)}
    if unknown := sorted(named - set(sensors)):
        raise InputError(
            f"the setting `edges` names {unknown}, which the data does not have: "
            f"its sensors are {', '.join(sensors)}"
        )
    allowed = torch.ones(len(sensors), len(sensors), dtype=torch.bool)
    for target, sources in edges.items():
        allowed[sensors.index(target)] = torch.tensor([sensor in sources for sensor in sensors])
    return allowed.fill_diagonal_(False)
