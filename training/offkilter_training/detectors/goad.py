"""GOAD: learns to tell random transformations of normal data apart, and scores its failures.

Bergman and Hoshen, "Classification-Based Anomaly Detection for General Data", ICLR 2020. The
paper's independent vectors are here trailing windows; a window of 1 suits a plain table. GOAD
predicts nothing, so evidence and expected values come from the windows' covariance.
"""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor, nn

from offkilter_training.detector import Detector, Verdict, sliding_windows
from offkilter_training.fitting import NetworkSettings, fit_windows
from offkilter_training.history import History, spread_evenly

MIN_VARIANCE = 0.01
MIN_EPSILON = 1e-30  # anything smaller is lost in float32
MAX_WINDOWS = 20_000  # that the covariance and the centres are measured on
SLOPE = 0.2


class GOADSettings(NetworkSettings):
    window: int = Field(8, ge=1, le=256, description="Rows judged together; 1 for a plain table")
    transformations: int = Field(
        32, ge=2, le=1024, description="How many are drawn; the cost grows with the square"
    )
    transformed_size: int = Field(32, ge=1, le=1024, description="Length of a transformed window")
    offset: float = Field(
        0.3,
        ge=0,
        description="Size of each transformation's random shift, against the data's spread. "
        "The paper's 0 leaves one layer with all its centres in one place",
    )
    whiten: bool = Field(
        True, description="Decorrelate windows, so that broken relations show; the paper does not"
    )
    features: int = Field(8, ge=1, le=1024, description="Width of the network")
    layers: int = Field(1, ge=1, le=16, description="Depth of the network; the paper has 1 or 5")
    margin: float = Field(1.0, ge=0, description="Margin of the centre triplet loss")
    triplet_weight: float = Field(0.1, ge=0, description="Its weight against the cross-entropy")
    epsilon: float = Field(
        0.0, ge=0, lt=1, description="Doubt about windows far from every centre; caps their score"
    )
    epoch_windows: int = Field(5000, ge=1, description="The most windows drawn for one pass")


class GOAD(Detector[GOADSettings]):
    settings_type = GOADSettings

    def __init__(self, sensors: Sequence[str], settings: GOADSettings) -> None:
        super().__init__(sensors, settings)
        self.history_rows = settings.window - 1
        size = settings.window * len(sensors)
        count, width = settings.transformations, settings.features
        self.first = _xavier(nn.Linear(settings.transformed_size, width, bias=False))
        self.deeper = nn.Sequential()
        for _ in range(settings.layers - 1):
            self.deeper.extend([nn.LeakyReLU(SLOPE), _xavier(nn.Linear(width, width, bias=False))])
        self.head = nn.Sequential(nn.LeakyReLU(SLOPE), _xavier(nn.Linear(width, count)))

        # Set by `fit`. The whitening, the transformations and the first layer become one map.
        self.matrix: Tensor = nn.Buffer(torch.zeros(size, count * width))
        self.shift: Tensor = nn.Buffer(torch.zeros(count * width))
        self.centres: Tensor = nn.Buffer(torch.zeros(count, width))
        self.lowest_score: Tensor = nn.Buffer(torch.zeros(()))
        self.to_residuals: Tensor = nn.Buffer(torch.zeros(size, size))
        self.to_expected: Tensor = nn.Buffer(torch.zeros(size, len(sensors)))

    def fit(self, history: History) -> None:
        settings, length = self.settings, self.settings.window
        sample = history.windows(spread_evenly(history.ends(length), MAX_WINDOWS), length)
        sample = sample.flatten(1)
        whitener = _whitener(sample)
        self.to_residuals, self.to_expected = _leave_one_out(whitener, len(self.sensors))

        size, shape = sample.shape[1], (settings.transformations, settings.transformed_size)
        matrices = torch.randn(size, *shape).to(sample)
        shifts = settings.offset * size**0.5 * torch.randn(shape).to(sample)
        if settings.whiten:
            matrices = torch.tensordot(whitener.float(), matrices, 1)

        def fold() -> tuple[Tensor, Tensor]:
            return self.first(matrices).flatten(1), self.first(shifts).flatten()

        def loss(windows: Tensor) -> Tensor:
            return self._loss(self._features(windows.flatten(1), *fold()))

        fit_windows(self, loss, history, length, settings, betas=(0.5, 0.999))
        self.requires_grad_(False)
        self.matrix, self.shift = fold()
        batches = sample.split(settings.batch_size)
        sums = [self._features(batch, self.matrix, self.shift).sum(0) for batch in batches]
        self.centres = torch.stack(sums).sum(0) / len(sample)
        # Even the most ordinary window confuses the classifier somewhat; the score starts there.
        batches = spread_evenly(sample, 256).split(settings.batch_size)
        self.lowest_score = torch.cat([self.confusion(batch) for batch in batches]).min()

    def forward(self, rows: Tensor, weights: Tensor, memory: Tensor) -> Verdict:
        windows = sliding_windows(rows, self.settings.window).flatten(2)
        score = (self.confusion(windows) - self.lowest_score).relu()
        residuals = (windows @ self.to_residuals).unflatten(-1, (len(self.sensors), -1))
        return Verdict(score, residuals.square().sum(-1), windows @ self.to_expected)

    def confusion(self, windows: Tensor) -> Tensor:
        """The paper's score: minus the log chance of naming every transformation rightly."""
        features = self._features(windows, self.matrix, self.shift)
        logits = _closeness(features, self.centres)
        if not self.settings.epsilon:
            return -_diagonal(logits.log_softmax(-1)).sum(-1)
        likelihoods = (logits - features.square().sum(-1, keepdim=True)).exp()
        likelihoods = likelihoods + max(self.settings.epsilon, MIN_EPSILON)
        return (likelihoods.sum(-1).log() - _diagonal(likelihoods).log()).sum(-1)

    def _features(self, windows: Tensor, matrix: Tensor, shift: Tensor) -> Tensor:
        """[..., window * sensors] -> [..., transformations, features]"""
        features: Tensor = self.deeper((windows @ matrix + shift).unflatten(-1, self.centres.shape))
        return features

    def _loss(self, features: Tensor) -> Tensor:
        """Cross-entropy, and a triplet loss that draws features to their own batch centre."""
        cross_entropy = -_diagonal(self.head(features).log_softmax(-1)).mean()
        closeness = _closeness(features, features.mean(0))
        own = torch.eye(len(self.centres), dtype=torch.bool, device=features.device)
        rival = closeness.masked_fill(own, -torch.inf).max(-1).values
        triplet = (rival - _diagonal(closeness) + self.settings.margin).relu().mean()
        return cross_entropy + self.settings.triplet_weight * triplet


def _xavier(layer: nn.Linear) -> nn.Linear:
    nn.init.xavier_normal_(layer.weight, gain=2**0.5)
    return layer


def _closeness(features: Tensor, centres: Tensor) -> Tensor:
    """Minus the squared distance to each centre, but for the feature's own squared length.

    That term is the same for all centres, and for a far point it would drown their differences.
    """
    return features @ (2 * centres.T) - centres.square().sum(-1)


def _diagonal(squares: Tensor) -> Tensor:
    """Of the last two axes, as a plain slice."""
    return squares.flatten(-2)[..., :: squares.shape[-1] + 1]


def _whitener(sample: Tensor) -> Tensor:
    """The inverse square root of the second moments, damped where there are few windows."""
    count, size = sample.shape
    variances, axes = torch.linalg.eigh(sample.double().T @ sample.double() / count)
    whitener: Tensor = axes * (variances.clamp(min=0) + MIN_VARIANCE + size / count).rsqrt()
    return whitener


def _leave_one_out(whitener: Tensor, sensors: int) -> tuple[Tensor, Tensor]:
    """Maps from a window to what the other sensors leave unexplained of each, and what they expect.

    A sensor's residuals square and sum to the whitened distance that mending it alone would undo,
    which is largest for the faulty sensor, however strongly others follow it.
    """
    precision = whitener @ whitener.T
    identity = torch.eye(len(precision)).to(precision)
    residuals, expected = [], []
    for sensor in range(sensors):
        own = slice(sensor, None, sensors)
        root = torch.linalg.cholesky(precision[own, own])
        residuals.append(torch.linalg.solve_triangular(root, precision[own], upper=False))
        hidden = own if sensors > 1 else slice(-1, None)  # a lone sensor has only its past to go by
        surprise = torch.linalg.solve(precision[hidden, hidden], precision[hidden])
        expected.append((identity[hidden] - surprise)[-1])
    return torch.cat(residuals).T.float().contiguous(), torch.stack(expected, 1).float()
