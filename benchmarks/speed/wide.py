"""Cases far from the usual one, to find the worst gap. Each is bounded by time."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from urllib.request import urlopen

from benchmarks.speed.backtest import backtest_rates
from benchmarks.speed.bench import HISTORY_ROWS, Bench, timed
from benchmarks.speed.fleet import Fleet
from benchmarks.speed.load import send_at_once
from benchmarks.speed.tables import row, table
from benchmarks.speed.throughput import usual_backlog
from offkilter_training.detectors import DETECTORS
from tests.support.broker import free_port
from tests.support.command import command_line
from tests.support.waiting import wait_until

TRAINING_SECONDS = 45
BACKLOG_READINGS, BACKLOG_VALUES = 1_500_000, 24_000_000
_TRAIN = f"`train` on {HISTORY_ROWS:,} rows, s"
_RATES = "`backtest`, rows/s", "Python, rows/s", "worker, readings/s", "worker's memory, MB"


def detectors(bench: Bench) -> None:
    """Every detector through train, backtest, Python and the worker."""
    table("Detectors, at 100 assets of 8 sensors", "detector", _TRAIN, *_RATES)
    for name in bench.detectors or DETECTORS:
        row(f"`{name}`", _training(bench, name, 8), *_rates(bench, name, Fleet(100)))


def sensors(bench: Bench) -> None:
    """1, 38 and 500 sensors."""
    table("Sensors, at 100 assets", "detector", "sensors", _TRAIN, *_RATES)
    for name in bench.detectors or ["auto"]:
        for count in bench.size([1, 38, 500], [38]):
            trained = _training(bench, name, count)
            row(f"`{name}`", count, trained, *_rates(bench, name, Fleet(100, count)))


def assets(bench: Bench) -> None:
    """One asset, and 100,000."""
    table("Assets, of 8 sensors", "detector", "assets", *_RATES)
    for name in bench.detectors or ["m2n2"]:
        for count in (1, bench.size(100_000, 5000)):
            row(f"`{name}`", f"{count:,}", *_rates(bench, name, Fleet(count, stagger=1)))


def options(bench: Bench) -> None:
    """The worker with re-keying, and with a topic for scores. By its own count of readings."""
    table("Options, at 1,000 assets", "options", "readings/s")
    for chosen in [], ["--rekey"], ["--scores-topic", bench.new_topic()]:
        port, topic = free_port(), usual_backlog(bench)
        with bench.worker(bench.model("auto"), topic, "--http-port", port, *chosen):
            counted = partial(_readings, port)
            wait_until(lambda counted=counted: counted() > 100_000, "a warm-up")
            began, first = time.monotonic(), counted()
            time.sleep(bench.size(10, 1))
            rate = (counted() - first) / (time.monotonic() - began)
        row(f"`{chosen[0]}`" if chosen else "none", f"{rate:,.0f}")


def recovery(bench: Bench) -> None:
    """From starting a worker until it has caught up with one that ended."""
    table("Recovery", "detector", "assets", "after SIGTERM, s", "after SIGKILL, s")
    for name in bench.detectors or ["m2n2"]:
        for count in bench.size([1000, 100_000], [1000]):
            row(f"`{name}`", f"{count:,}", *_recoveries(bench, name, Fleet(count, stagger=1)))


def startup(bench: Bench) -> None:
    """How long commands take to start."""
    model, data = bench.model("auto"), bench.folder / "few.csv"
    Fleet(1).frame(0, 100).write_csv(data)
    commands = {
        "`import offkilter`": [sys.executable, "-c", "import offkilter"],
        "`offkilter --help`": command_line("--help"),
        "`offkilter inspect`, 100 rows": command_line("inspect", data),
        "`offkilter backtest`, 100 rows": command_line("backtest", model, data),
    }
    table("Start-up, with compiled code cached", "command", "s")
    for name, command in commands.items():
        row(name, f"{min(timed(command) for _ in range(2)):.2f}")
    port, topic = free_port(), bench.new_topic()
    with bench.worker(model, topic, "--http-port", port) as worker:
        began = time.monotonic()
        wait_until(lambda: worker.progress() or _get(port, "readyz"), "the worker to be ready")
        row("`offkilter run`, until ready", f"{time.monotonic() - began:.2f}")


def _training(bench: Bench, detector: str, sensors: int) -> str:
    limit = TRAINING_SECONDS if detector not in ("auto", "baseline") else None
    try:
        return f"{bench.train(detector, sensors, limit):.0f}"
    except subprocess.TimeoutExpired:
        bench.model(detector, sensors, epochs=1)  # it scores as fast as one trained in full
        return f"over {limit}"


def _rates(bench: Bench, detector: str, fleet: Fleet) -> list[str]:
    python, command = backtest_rates(bench, detector, fleet, bench.size(2, 1))
    warm = bench.warm_up(detector, fleet)
    readings = min(BACKLOG_READINGS, BACKLOG_VALUES // fleet.sensors) // bench.size(1, 4)
    topic = bench.backlog(fleet, max(readings // fleet.assets, warm + 16))
    with bench.worker(bench.model(detector, fleet.sensors), topic) as worker:
        pace = worker.pace(fleet.count(warm), bench.size(5, 1))
    return [f"{figure:,.0f}" for figure in (command, python, pace.rate, pace.memory / 1e6)]


def _recoveries(bench: Bench, detector: str, fleet: Fleet) -> list[str]:
    """A second's readings wait for each new worker. A killed one's session has to expire first."""
    model, topic, warm = bench.model(detector), bench.new_topic(), bench.warm_up(detector, fleet)
    send_at_once(bench.cluster, topic, fleet.records(0, warm))
    with bench.worker(model, topic) as first:
        first.catch_up()
        first.process.terminate()
        first.process.wait()
    seconds = []
    for second in (warm, warm + 1):
        send_at_once(bench.cluster, topic, fleet.records(second, second + 1))
        with bench.worker(model, topic, group=first.group) as successor:
            began = time.monotonic()
            successor.catch_up()
            seconds.append(f"{time.monotonic() - began:.1f}")
    return seconds


def _readings(port: int) -> float:
    found = re.search(r"^offkilter_readings_total (.*)", _get(port, "metrics"), re.MULTILINE)
    return float(found[1]) if found else 0


def _get(port: int, path: str) -> str:
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/{path}") as answer:
        return answer.read().decode()
    return ""
