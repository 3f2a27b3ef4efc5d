"""Runs the broker, the worker and the fleet together."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Any

from offkilter.demo.fleet import live
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.follow import follow, read_to_end
from offkilter.kafka.replay import replay_readings
from offkilter.runtime.settings import WorkerSettings

MODEL = Path(__file__).with_name("model")

_SETTINGS = WorkerSettings()
_FIRST_ROWS = 120  # sent ahead, to learn when the worker is up: more than it holds back at first


def stream_fleet(cluster: Cluster, seconds: float) -> Generator[dict[str, Any], None, None]:
    """The worker's events as they arrive, while the fleet's story is told in about `seconds`."""
    with _start_worker(cluster) as worker:
        try:
            feeding = _in_background(lambda: _feed(cluster, worker, seconds))
            seen = set()
            for message in follow(cluster, _SETTINGS.output, feeding.done):
                seen.add(message.value())
                yield json.loads(message.value() or b"")
            feeding.result()
            for partition in range(cluster.partitions(_SETTINGS.output)):
                for message in read_to_end(cluster, _SETTINGS.output, partition):
                    if message.value() not in seen:
                        yield json.loads(message.value() or b"")
        finally:
            worker.kill()  # its state goes with the broker


def _in_background(work: Callable[[], object]) -> Future[object]:
    """Unlike an executor's, this thread does not hold up the exit after Ctrl-C."""
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def _start_worker(cluster: Cluster) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "offkilter", "run", "--model", str(MODEL)]
    # The user's own settings are for the user's own cluster.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OFFKILTER_")}
    options = ["--brokers", cluster.brokers, "--checkpoint-seconds", "2"]
    return subprocess.Popen([*command, *options], env=environment)


def _feed(cluster: Cluster, worker: "subprocess.Popen[bytes]", seconds: float) -> None:
    def wait_for_worker() -> None:
        while cluster.lag(_SETTINGS.group, _SETTINGS.input):
            if worker.poll() is not None:
                raise RuntimeError(f"the worker ended with status {worker.returncode}")
            time.sleep(0.2)

    readings = live()
    speed = (readings.time[-1] - readings.time[0]) / 1e6 / seconds
    replay_readings(cluster, _SETTINGS.input, readings.take(slice(_FIRST_ROWS)))
    wait_for_worker()
    replay_readings(cluster, _SETTINGS.input, readings.take(slice(_FIRST_ROWS, None)), speed)
    wait_for_worker()
