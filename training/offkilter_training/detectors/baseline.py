"""A linear forecast of each row from the rows before it, read in several ways. No network.

Every scale and the threshold come from rows that the forecast was not fitted on.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, TypeVar

import torch
from torch import Tensor

from offkilter_training.detector import Detector, Settings, Verdict
from offkilter_training.history import History
from offkilter_training.normal import CONSTANT_SCALE, on_or_off, slow_variance
from offkilter_training.pooling import Pool, View

FOLDS = 4
MAX_VALUES = 4_000_000  # rows times sensors to fit on
MIN_ERROR = 0.07
ON_OFF_ERROR = 4.0  # in flips: a command is context for the other sensors more than a symptom
WANDERING_SHARE = 0.5  # of a sensor's variance, in changes too slow for training to have repeated
REACH = 10  # lasting views count one row for this many deviations at most, and so soon forget it

SettingsT = TypeVar("SettingsT", bound=Settings)
Model = TypeVar("Model")


class Baseline(Detector[SettingsT]):
    settings_type: ClassVar[type[Settings]] = Settings
    history_rows = 32
    least_threshold = 1.5
    views: ClassVar[Mapping[str, View]] = {
        "error": View(weight=1.0, rows=4, lasting=False),
        "level": View(weight=0.2, rows=8, lasting=True),
        "energy": View(weight=0.1, rows=16, lasting=True),
        "activity": View(weight=0.3, rows=32, lasting=True, least_scale=0.25),
    }
    gain: Tensor
    wanders: Tensor
    coefficients: Tensor
    error_scale: Tensor
    change_scale: Tensor
    whitening: Tensor
    filters: Tensor

    def __init__(self, sensors: Sequence[str], settings: SettingsT) -> None:
        super().__init__(sensors, settings)
        self.pool = Pool(self.chosen_views(), len(sensors), self.block_rows)
        for name in ("gain", "wanders", "coefficients", "error_scale", "change_scale", "whitening"):
            self.register_buffer(name, torch.zeros(0))
        # Ages, in rows, of what the forecast sees: two rows, and two means.
        spans = [(1, 1), (2, 2), (1, 6), (1, 32)]
        self.register_buffer("filters", mean_filters(spans, self.history_rows, self.block_rows))

    def chosen_views(self) -> Mapping[str, View]:
        return self.views

    def fit(self, history: History) -> None:
        length = self.history_rows + 1
        ends = torch.cat([history.ends(length), history.ends(length, held_out=True)]).sort().values
        ends = _in_runs(ends, MAX_VALUES // len(self.sensors))
        constant, on_off = self._sort_sensors(history, ends)
        least_error = torch.where(on_off, ON_OFF_ERROR, torch.where(constant, 1, MIN_ERROR))
        steps = _slow_tag_steps(history) * self.gain
        least_error, idle = torch.maximum(least_error, steps), constant | on_off | (steps > 0)

        def describe(part: Tensor) -> tuple[Tensor, ...]:
            return self._describe(history.windows(part, length))

        described = zip(*map(describe, ends.split(1024)), strict=True)
        past, now, change = (torch.cat(parts)[:, 0] for parts in described)
        self.coefficients, error = cross_fit(
            len(ends),
            fit=lambda rows: _ridge(past[rows], now[rows]),
            miss=lambda coefficients, rows: now[rows] - past[rows] @ coefficients,
        )
        self.error_scale = torch.maximum(error.std(0), least_error)
        self.change_scale = torch.maximum(change.std(0), least_error)
        self.whitening = _whitening(error / self.error_scale)
        signals = self._signals(now, error, change) | self.fit_more(history, ends, least_error)
        scores = self.pool.fit([signals[name] for name in self.pool.names], idle)
        self.unseen_scores = scores.cpu().numpy()

    def forward(self, rows: Tensor, weights: Tensor, memory: Tensor) -> Verdict:
        past, now, change = self._describe(rows)
        error = now - past @ self.coefficients
        signals = self._signals(now, error, change) | self.more_signals(rows, weights)
        score, evidence, memory = self.pool([signals[name] for name in self.pool.names], memory)
        return Verdict(score, evidence, rows[:, self.history_rows :] - error / self.gain, memory)

    def first_memory(self) -> Tensor:
        return torch.zeros(sum(self.pool.memory_sizes))

    def fit_more(self, history: History, ends: Tensor, least_error: Tensor) -> dict[str, Tensor]:
        """Fit further members, and return their signals at `ends`."""
        return {}

    def more_signals(self, rows: Tensor, weights: Tensor) -> dict[str, Tensor]:
        return {}

    def _sort_sensors(self, history: History, ends: Tensor) -> tuple[Tensor, Tensor]:
        """Find the sensors that wander. Returns those that are constant, and those on or off."""
        rows = history.rows[ends]
        constant = rows.std(0) < 1e-6
        on_off = torch.tensor(on_or_off(history.split)).to(constant)
        flip = torch.where(constant, 1 / CONSTANT_SCALE, rows.amax(0) - rows.amin(0))
        self.gain = torch.where(on_off, 1 / flip, 1)
        slow = torch.tensor(slow_variance(rows.cpu().numpy())).to(rows)
        self.wanders = ((slow > WANDERING_SHARE * rows.var(0)) & ~constant & ~on_off).float()
        return constant, on_off

    def _describe(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each new row: what the forecast sees, the row, and its change from the last.

        A sensor that wanders has no level to hold, so it is measured from its recent mean.
        """
        means = apply_filters(self.filters, rows, self.gain).split(len(self.sensors), -1)
        origin, now = means[-1] * self.wanders, rows[:, self.history_rows :] * self.gain
        return torch.cat([mean - origin for mean in means], -1), now - origin, now - means[0]

    def _signals(self, now: Tensor, error: Tensor, change: Tensor) -> dict[str, Tensor]:
        error = error / self.error_scale
        return {
            "error": error @ self.whitening,
            "level": now.clamp(-REACH, REACH),
            "energy": (error.square() + 1).log(),
            # The logarithm sees a sensor that has gone still as well as one that is restless.
            "activity": ((change / self.change_scale).square() + 0.01).log() / 2,
        }


def mean_filters(spans: Sequence[tuple[int, int]], history: int, block: int) -> Tensor:
    """[block, spans, history + block]: for each new row, the mean over each span of ages."""
    age = history + torch.arange(block)[:, None] - torch.arange(history + block)
    return torch.stack([((age >= a) & (age <= b)) / (b - a + 1) for a, b in spans], 1)


def apply_filters(filters: Tensor, rows: Tensor, gain: Tensor) -> Tensor:
    """The filters' outputs for the new rows, times each sensor's gain: [A, R, spans * sensors].

    They are one product for each asset, since a small product costs mostly its overhead.
    """
    block, spans, longest = filters.shape
    assets, length, sensors = rows.shape
    new_rows = torch.arange(length - longest + block, device=rows.device)
    matrix = filters[new_rows].narrow(2, 0, length).flatten(0, 1)
    return (matrix @ rows).reshape(assets, -1, spans * sensors) * gain.repeat(spans)


def cross_fit(
    count: int, fit: Callable[[Tensor], Model], miss: Callable[[Model, Tensor], Tensor]
) -> tuple[Model, Tensor]:
    """A model of all rows, and each row's miss by a model of the other stretches of time."""
    rows = torch.arange(count)
    folds = rows.tensor_split(FOLDS)
    misses = [miss(fit(rows[(rows < f[0]) | (rows > f[-1])]), f) for f in folds]
    return fit(rows), torch.cat(misses)


def _slow_tag_steps(history: History) -> Tensor:
    """The usual step of each sensor that most rows only hold: no forecast sees one coming."""
    sent = torch.tensor(history.split.readings.values[1:]).isfinite().to(history.rows.device)
    counted = sent & torch.tensor(history.split.normal[1:, None]).to(sent)
    steps = (history.rows.diff(dim=0).square() * counted).sum(0) / counted.sum(0).clamp(min=1)
    return steps.sqrt() * (sent.sum(0) < sent.sum(0).max() / 2)


def _ridge(past: Tensor, now: Tensor) -> Tensor:
    penalty = (10 + 0.003 * len(past)) * torch.eye(past.shape[1], device=past.device)
    solution: Tensor = torch.linalg.solve(
        (past.T @ past + penalty).double(), (past.T @ now).double()
    )
    return solution.float()


def _whitening(error: Tensor) -> Tensor:
    """Half-way to uncorrelated errors: sensors that miss together count less than one alone."""
    covariance = torch.atleast_2d(error.T.cov()).fill_diagonal_(2)
    variances, axes = torch.linalg.eigh(covariance)
    whitening: Tensor = axes * (variances / 2).rsqrt() @ axes.T
    return whitening


def _in_runs(ends: Tensor, most: int) -> Tensor:
    """At most about `most` of the rows, in unbroken runs from all through the history."""
    runs = ends.split(1024)
    return torch.cat(runs[:: -(-len(ends) // most)])
