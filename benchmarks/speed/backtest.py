"""Rows a second through a backtest: in Python, and as a command on a CSV file."""

import math
import time
from typing import NamedTuple

import polars as pl

import offkilter
from benchmarks.speed.bench import Bench, timed
from benchmarks.speed.fleet import Fleet
from benchmarks.speed.tables import at_least, row, table
from benchmarks.speed.throughput import peak, usual_fleet
from tests.support.command import command_line

MIN_ROWS = 16  # of each asset, after its warm-up
MAX_VALUES = 40_000_000


class Rates(NamedTuple):
    python: float
    command: float


def backtest(bench: Bench) -> None:
    """`backtest` per row, against the worker."""
    detectors = bench.detectors or ["m2n2", "auto"]
    live = {detector: peak(bench, detector).rate for detector in detectors}
    table(
        "Backtests",
        *("detector", "Python, rows/s", "times the worker's"),
        *("command, rows/s", "times the worker's"),
    )
    for detector in detectors:
        python, command = backtest_rates(bench, detector, usual_fleet(bench), bench.size(6, 1))
        row(
            f"`{detector}`",
            *(f"{python:,.0f}", at_least(python / live[detector], 1)),
            *(f"{command:,.0f}", at_least(command / live[detector], 1)),
        )


def backtest_rates(bench: Bench, detector: str, fleet: Fleet, seconds: float) -> Rates:
    """On about `seconds` of work. Start-up and warm-up are timed apart, and taken off."""
    folder, warm = bench.model(detector, fleet.sensors), bench.warm_up(detector, fleet)
    model = offkilter.load(folder)

    def in_python(frame: pl.DataFrame) -> float:
        began = time.monotonic()
        model.backtest(frame)
        return time.monotonic() - began

    def as_command(frame: pl.DataFrame) -> float:
        frame.write_csv(data := bench.folder / "recent.csv")
        return timed(command_line("backtest", folder, data))

    in_python(Fleet(1, fleet.sensors).frame(0, 2 * warm + 64))  # loads the compiled steps
    short = fleet.frame(0, warm)
    base, rows, most = in_python(short), MIN_ROWS, MAX_VALUES // (fleet.assets * fleet.sensors)
    while (taken := in_python(long := fleet.frame(0, warm + rows)) - base) < 0.6 * seconds:
        if rows >= most:
            break
        rows = min(int(rows * seconds / max(taken, seconds / 16)), most)
    scored = len(long) - len(short)
    spans = taken, as_command(long) - as_command(short)
    # On a busy machine, the noise in a start-up can outweigh the work.
    return Rates(*(scored / span if span > 0 else math.nan for span in spans))
