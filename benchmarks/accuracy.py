"""Accuracy of one detector, with its default settings, on the public data sets.

python -m benchmarks.accuracy --data DIR [--detector NAME]
"""

import argparse
import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import Series, nab_windows, series_of
from benchmarks.nab_score import nab_score
from offkilter.data.frames import Layout, read_frame
from offkilter.data.series import runs
from offkilter.engine.artifact import ModelArtifact
from offkilter.model.backtest import Backtest, run_backtest
from offkilter.model.grading import average_precision
from offkilter_training.training import train_detector

RANKED_SETS = ["asd", "batadal", "msl", "skab", "smap", "smd"]
PRECISION_HEADER = f"| average precision | {' | '.join(RANKED_SETS)} | mean |\n{'|---' * 8}|"
TEP_FAULT_ROW, TEP_DEADLINE = 160, 100
NAB_THRESHOLDS = [0.4, 0.5, 0.6, 0.7, 0.85, 1.0, 1.2, 1.5]  # times the default


class Run(NamedTuple):
    series: Series
    trained: ModelArtifact
    result: Backtest

    @property
    def precision(self) -> float:
        """Average precision. A row that is still warming up ranks last."""
        scores = self.result.scores["score"].fill_null(0).to_numpy()
        return average_precision(self.series.labels, scores)

    def opened(self, *kinds: str) -> list[int]:
        """The rows at which incidents of these kinds opened."""
        times = [
            np.datetime64(event["time"].removesuffix("Z"), "us").astype(int)
            for event in self.result.events
            if event["type"].endswith("opened") and event["data"]["kind"] in kinds
        ]
        return [int(np.argmax(self.result.readings.time == time)) for time in times]

    def again(self, trained: ModelArtifact, *, adapt: bool = True) -> "Run":
        return Run(self.series, trained, run_backtest(trained, self.result.readings, adapt=adapt))


def run_set(data: Path, name: str, detector: str, settings: dict | None = None) -> Iterator[Run]:
    """Train on each series' first part, without labels, and backtest the rest."""
    history = trained = None
    for series in series_of(data, name):
        if history is None or not series.train.equals(history):
            history = series.train
            trained = train_detector(read_frame(history, Layout()), detector, settings=settings)
        readings = read_frame(series.test, Layout(), trained.sensors)
        yield Run(series, trained, run_backtest(trained, readings))


def precision_row(title: str, sets: dict[str, list[Run]]) -> str:
    means = [np.mean([run.precision for run in sets[name]]) for name in RANKED_SETS]
    return f"| {title} | " + " | ".join(f"{mean:.3f}" for mean in [*means, np.mean(means)]) + " |"


def alarm_row(name: str, results: list[Run]) -> str:
    """At the default threshold, with counts pooled over the set's series."""
    labels = np.concatenate([run.series.labels for run in results])
    alarms = np.concatenate([run.result.scores["anomaly"].to_numpy() for run in results])
    f1 = 2 * (alarms & labels).sum() / (alarms.sum() + labels.sum())
    caught = [
        run.result.scores["anomaly"][int(start) : int(end)].any()
        for run in results
        for start, end in runs(run.series.labels)
    ]
    false = sum(
        not run.series.labels[row] for run in results for row in run.opened("anomaly", "shift")
    )
    return (
        f"| {name} | {f1:.3f} | {alarms[~labels].mean():.1%} | {sum(caught)} of {len(caught)} "
        f"| {10_000 * false / (~labels).sum():.1f} |"
    )


def hit_rates(data: Path, run: Run) -> Iterator[float]:
    """For each labelled fault: the share of its causes among as many top-ranked sensors.

    Sensors rank as in an incident that covers the fault's rows, whether or not one opened.
    """
    for line in (data / "smd" / f"{run.series.name}.causes.txt").read_text().split():
        span, causes = line.split(":")
        start, end = map(int, span.split("-"))
        wanted = {int(cause) - 1 for cause in causes.split(",")}
        ranked = np.argsort(-run.result.attribution[start:end].sum(axis=0))
        yield len(wanted & set(ranked[: len(wanted)])) / len(wanted)


def tep_line(results: list[Run]) -> str:
    opened = {run.series.name: run.opened("anomaly", "shift") for run in results}
    healthy = opened.pop("d00")
    early = sum(row < TEP_FAULT_ROW for rows in opened.values() for row in rows)
    caught = sum(
        0 <= min(rows, default=-1) - TEP_FAULT_ROW < TEP_DEADLINE for rows in opened.values()
    )
    return f"{caught} of {len(opened)} caught; {len(healthy)} incident(s) on d00, {early} early"


def nab_line(data: Path, results: list[Run]) -> str:
    windows = [nab_windows(data, run.series) for run in results]
    scores = {}
    for factor in NAB_THRESHOLDS:
        detections = []
        for run in results:
            alerts = run.trained.alerts._replace(threshold=factor * run.trained.alerts.threshold)
            tuned = run.again(dataclasses.replace(run.trained, alerts=alerts))
            detections.append(tuned.opened("anomaly", "shift"))
        scores[factor] = nab_score(zip(windows, detections, strict=True))
    best = max(scores, key=scores.get)
    return f"{scores[1.0]:.1f} at the default threshold; {scores[best]:.1f} at {best} times it"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--detector", default="auto")
    options = parser.parse_args()
    data, detector = options.data, options.detector
    logging.disable(logging.WARNING)

    sets = {name: list(run_set(data, name, detector)) for name in RANKED_SETS}
    frozen = {name: [run.again(run.trained, adapt=False) for run in sets[name]] for name in sets}
    print(PRECISION_HEADER)
    print(precision_row(detector, sets), precision_row("--no-adapt", frozen), sep="\n")
    print("\n| set | F1 | normal rows flagged | faults caught | false incidents per 10,000 rows |")
    print("|---" * 5 + "|")
    for name in RANKED_SETS:
        print(alarm_row(name, sets[name]), alarm_row("with --no-adapt", frozen[name]), sep="\n")
    rates = [rate for run in sets["smd"] for rate in hit_rates(data, run)]
    print(f"\nSMD HitRate@100%: {np.mean(rates):.3f} over {len(rates)} faults")
    print("Tennessee Eastman:", tep_line(list(run_set(data, "tep", detector))))
    print("NAB:", nab_line(data, list(run_set(data, "nab", detector))))


if __name__ == "__main__":
    main()
