"""Runs the broker, the worker and the fleet together."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from offkilter.demo.fleet import live
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.embedded import embedded_cluster
from offkilter.kafka.follow import follow, read_to_end
from offkilter.kafka.replay import replay_readings
from offkilter.worker.settings import WorkerSettings

MODEL = Path(__file__).with_name("model")

_SETTINGS = WorkerSettings()
_FIRST_ROWS = 120  # sent ahead, to learn when the worker is up: more than it holds back at first
_SPEED = 24_000  # three days in about ten seconds


def stream_fleet() -> Iterator[dict[str, Any]]:
    """The worker's events as they arrive, until it has scored all of the fleet's readings."""
    topics = [_SETTINGS.input, _SETTINGS.output, _SETTINGS.changelog, _SETTINGS.dead_letters]
    with (
        embedded_cluster(topics) as cluster,
        _start_worker(cluster) as worker,
        ThreadPoolExecutor() as pool,
    ):
        try:
            feeding = pool.submit(_feed, cluster, worker)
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


def _start_worker(cluster: Cluster) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "offkilter", "run", "--model", str(MODEL)]
    # The user's own settings are for the user's own cluster.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OFFKILTER_")}
    return subprocess.Popen([*command, "--brokers", cluster.brokers], env=environment)


def _feed(cluster: Cluster, worker: "subprocess.Popen[bytes]") -> None:
    def wait_for_worker() -> None:
        while cluster.lag(_SETTINGS.group, _SETTINGS.input):
            if worker.poll() is not None:
                raise RuntimeError(f"the worker ended with status {worker.returncode}")
            time.sleep(0.2)

    readings = live()
    replay_readings(cluster, _SETTINGS.input, readings.take(slice(_FIRST_ROWS)))
    wait_for_worker()
    replay_readings(cluster, _SETTINGS.input, readings.take(slice(_FIRST_ROWS, None)), _SPEED)
    wait_for_worker()
