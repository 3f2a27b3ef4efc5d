"""Readings per second on Apache Kafka: the worker, stock Faust, and merely consuming and decoding.

python -m benchmarks.throughput [--detector NAME]...
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from offkilter.kafka.cluster import READINGS_TOPIC, Cluster
from offkilter.kafka.replay import replay_readings
from offkilter.model.folder import write_folder
from offkilter.readings.columns import Readings
from offkilter.readings.messages import ReadingDecoder
from offkilter_training.training import train_detector
from tests.support.broker import apache_kafka
from tests.support.command import command_line

SENSORS = [f"sensor_{number}" for number in range(8)]
PARTITIONS = 6
LONGEST_SECONDS = 40


def simulate(assets: int, rows: int, seed: int) -> Readings:
    """A reading a second from each asset. Assets start at different times, as in a real fleet."""
    rng = np.random.default_rng(seed)
    asset = np.tile(np.arange(assets), rows)
    second = np.repeat(np.arange(rows), assets) + rng.integers(0, 64, assets)[asset]
    load = np.sin(second / 10 + asset)[:, None] * np.linspace(0, 3, len(SENSORS))
    values = (50 + load + rng.standard_normal(load.shape)).round(4)
    names = [f"pump-{number}" for number in range(assets)]
    return Readings(SENSORS, names, asset, (1_767_225_600 + second) * 1_000_000, values)


def floor_rate(cluster: Cluster, total: int) -> float:
    decode, count = ReadingDecoder(SENSORS), 0
    eager = {"fetch.queue.backoff.ms": 1, "enable.partition.eof": False}
    with closing(cluster.reader(settings=eager)) as reader:
        reader.assign(
            [TopicPartition(READINGS_TOPIC, n, OFFSET_BEGINNING) for n in range(PARTITIONS)]
        )
        began = time.monotonic()
        while count < total:
            count += len(decode([m.value() for m in reader.consume(5000, 0.1)]).readings)
        return total / (time.monotonic() - began)


def group_rate(cluster: Cluster, group: str, command: list[str], total: int, folder: str) -> float:
    """The slope of the group's committed offsets, which leaves out start-up."""
    partitions = [TopicPartition(READINGS_TOPIC, number) for number in range(PARTITIONS)]
    seconds, counts = [], []
    with (
        subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process,
        closing(cluster.reader(group)) as reader,
    ):
        while not seconds or (counts[-1] < total and seconds[-1] - seconds[0] < LONGEST_SECONDS):
            assert process.poll() is None, f"{group} has ended"
            time.sleep(0.1)
            count = sum(max(p.offset, 0) for p in reader.committed(partitions, 30))
            if count > (counts[-1] if counts else 0):
                seconds.append(time.monotonic())
                counts.append(count)
        process.kill()
    return float(np.polyfit(np.subtract(seconds, seconds[0]), counts, 1)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detector", action="append", help="default: m2n2 and auto")
    parser.add_argument("--assets", type=int, default=1000)
    parser.add_argument("--readings", type=int, default=4_000_000)
    options = parser.parse_args()

    with apache_kafka() as brokers, tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(brokers)
        cluster.ensure_topic(READINGS_TOPIC, PARTITIONS)
        readings = simulate(options.assets, options.readings // options.assets, seed=1)
        replay_readings(cluster, READINGS_TOPIC, readings)
        total = len(readings)
        detectors = options.detector or ["m2n2", "auto"]
        for name in detectors:
            write_folder(train_detector(simulate(5, 2000, seed=2), name), Path(folder, name))

        rates = {"consume and decode only": floor_rate(cluster, total)}
        for name in detectors:
            run = command_line("run", "--model", name, "--brokers", brokers, "--group", name)
            rates[f"offkilter run, {name}"] = group_rate(cluster, name, run, total, folder)
        peer = [sys.executable, str(Path(__file__).with_name("stock_faust.py"))]
        peer += [detectors[0], brokers, READINGS_TOPIC, "stock"]
        stock = rates[f"stock Faust, {detectors[0]}"] = group_rate(
            cluster, "stock", peer, total, folder
        )

    print("| path | readings/s | times stock Faust |\n|---|---|---|")
    for path, rate in rates.items():
        print(f"| {path} | {rate:,.0f} | {rate / stock:.1f} |")


if __name__ == "__main__":
    main()
