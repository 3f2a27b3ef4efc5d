"""Plots over time as inline SVG, of bounded size whatever the rows. `plots.css` styles them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from markupsafe import Markup

from offkilter.data.columns import Array
from offkilter.data.series import runs, usual_step
from offkilter.report.axes import Tick, score_ticks, time_ticks, value_ticks
from offkilter.report.markup import render

WIDTH, HEIGHT = 2000, 200  # of the drawing, which is stretched to fit the page
SLICES = 500
_GAP_STEPS = 10  # a pause of this many usual steps breaks a line
_WILD_SPANS = 100  # a value this far outside the bulk would flatten all the others
_LARGEST = 1e300  # leaves room to subtract


@dataclass(frozen=True)
class Period:
    """What plots in one column share: their times, and the spans to shade, by CSS class."""

    start: int
    end: int
    spans: Mapping[str, Sequence[tuple[int, int]] | Array] = field(default_factory=dict)

    def share(self, time: Array) -> Array:
        """0 at the start and 1 at the end."""
        return np.asarray((time - self.start) / max(self.end - self.start, 1))


def sensor_plot(period: Period, time: Array, actual: Array, expected: Array) -> Markup:
    """A sensor against its expected value. `time` is in order; NaN is missing."""
    lines = {"actual": actual, "expected": expected}
    lines = {name: line.clip(-_LARGEST, _LARGEST) for name, line in lines.items()}
    known = np.concatenate([line[np.isfinite(line)] for line in lines.values()])
    if not len(known):
        return _draw(period, time, {}, 0, 1, [], "no values")
    low, high, note = known.min(), known.max(), ""
    bulk = np.quantile(known, [0.02, 0.98], method="nearest")
    if bulk[0] < bulk[1]:
        reach = _WILD_SPANS * (bulk[1] - bulk[0])
        wild = (known < bulk[0] - reach) | (known > bulk[1] + reach)
        if wild.any():
            low, high = known[~wild].min(), known[~wild].max()
            note = f"off the scale: {max(known[wild], key=abs):.4g}"
    margin = (
        max(0.08 * (high - low), 1e-6 * abs(high), 1e-30) if high > low else abs(high) / 10 or 1
    )
    low, high = low - margin, high + margin
    return _draw(period, time, lines, low, high, value_ticks(low, high), note)


def score_plot(period: Period, time: Array, score: Array) -> Markup:
    """On a logarithmic scale, so that the threshold stays in sight beside a large fault."""
    highest = np.max(score[np.isfinite(score)], initial=2.0)
    ticks = [Tick(np.log1p(tick.value), tick.label) for tick in score_ticks(highest)]
    lines = {"threshold": np.full(len(time), np.log1p(1)), "score": np.log1p(score.clip(0))}
    high = 1.08 * np.log1p(highest)
    if ticks[1].value < high / 8:  # the labels of 0 and 1 would overlap
        del ticks[0]
    note = "no scores: too few rows to warm up" if np.isnan(score).all() else ""
    return _draw(period, time, lines, 0, high, ticks, note)


def peaks(slices: Array, values: Array) -> Array:
    """The indices of the lowest and the highest value of each slice, in order."""
    starts = np.flatnonzero(np.diff(slices, prepend=slices[0] - 1))
    lengths = np.diff(starts, append=len(values))
    kept = [np.array([0, len(values) - 1])]
    for extreme in (np.minimum, np.maximum):
        reached = np.flatnonzero(values == np.repeat(extreme.reduceat(values, starts), lengths))
        kept.append(reached[np.searchsorted(reached, starts)])
    return np.unique(np.concatenate(kept))


def _draw(
    period: Period,
    time: Array,
    lines: Mapping[str, Array],
    low: float,
    high: float,
    ticks: list[Tick],
    note: str,
) -> Markup:
    def depth(values: Array) -> Array:
        return np.asarray((high - values.clip(low, high)) / (high - low))

    across = period.share(time)
    moments = time_ticks(period.start, period.end)
    return render(
        "plot.html",
        width=WIDTH,
        height=HEIGHT,
        paths={name: _path(across, depth(line)) for name, line in lines.items()},
        bands={name: _bands(period, spans) for name, spans in period.spans.items()},
        levels=[(100 * depth(np.array(value)), label) for value, label in ticks],
        moments=[(100 * period.share(np.array(value)), label) for value, label in moments],
        note=note,
        dense=len(time) > 10 * SLICES,
    )


def _path(across: Array, down: Array) -> str:
    known = np.isfinite(down)
    across, down = across[known], down[known]
    if not len(down):
        return ""
    pause = np.diff(across, prepend=-np.inf) > max(_GAP_STEPS * usual_step(across), 2 / SLICES)
    kept = peaks((across * SLICES).astype(int), down)
    # A line of no length shows as a dot, so that a lone value is seen.
    forms = np.where(np.diff(pause.cumsum()[kept], prepend=0) > 0, "M{} {}h0", "L{} {}")
    x, y = (across[kept] * WIDTH).round().astype(int), (down[kept] * HEIGHT).round().astype(int)
    return "".join(map(str.format, forms.tolist(), x.tolist(), y.tolist()))


def _bands(period: Period, spans: Sequence[tuple[int, int]] | Array) -> Array:
    """[bands, 2]: the left and right of the spans, each a slice wide at least, and merged."""
    shares = period.share(np.array(spans, np.int64).reshape(-1, 2))
    shares = shares[(shares[:, 1] >= 0) & (shares[:, 0] <= 1)]
    first, last = (shares * SLICES).clip(0, SLICES - 1).astype(int).T
    depth = np.bincount(first, minlength=SLICES + 1) - np.bincount(last + 1, minlength=SLICES + 1)
    return runs(depth.cumsum() > 0) * (WIDTH // SLICES)
