"""Time and memory of whole commands, as files grow."""

import subprocess
import sys
import time

import polars as pl

from benchmarks.speed.bench import Bench
from benchmarks.speed.fleet import Fleet
from benchmarks.speed.tables import row, table
from tests.support.command import command_line

# A child's peak starts from its parent's, so a small process stands between.
_REPORT_PEAK = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def files(bench: Bench) -> None:
    """inspect, train and backtest on files of 1 and 10 million rows."""
    fleet, model = Fleet(100, stagger=1), bench.model("auto")
    table("Files", "file", "rows", "MB", "`inspect`", "`train`", "`backtest`")
    for name, long in ("wide.csv", False), ("wide.parquet", False), ("long.csv", True):
        for rows in bench.size([1_000_000, 10_000_000], [100_000]):
            frame = fleet.frame(0, rows // fleet.assets // (fleet.sensors if long else 1))
            frame, path = _with_own_times(frame) if long else frame, bench.folder / name
            (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)
            del frame
            commands = (
                ("inspect", path),
                ("train", path, "--out", bench.folder / "of-a-file"),
                ("backtest", model, path),
            )
            row(name, f"{rows:,}", f"{path.stat().st_size / 1e6:,.0f}", *map(_cost, commands))
            path.unlink()


def _with_own_times(frame: pl.DataFrame) -> pl.DataFrame:
    long = frame.unpivot(index=["asset", "ts"], variable_name="tag")
    return long.with_columns(pl.col("ts") + 10 * pl.col("tag").rle_id()).sort("ts")


def _cost(arguments: tuple) -> str:
    began, command = time.monotonic(), [sys.executable, "-c", _REPORT_PEAK]
    kilobytes = int(subprocess.check_output([*command, *command_line(*arguments)]))
    return f"{time.monotonic() - began:.1f} s, {kilobytes / 1000:,.0f} MB"
