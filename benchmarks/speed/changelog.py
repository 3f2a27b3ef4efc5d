"""The bytes that the worker writes to its changelog, against those that it reads."""

import json
from contextlib import ExitStack

import polars as pl
from confluent_kafka import TopicPartition

from benchmarks.speed.bench import Bench
from benchmarks.speed.consumer import ends, read_all
from benchmarks.speed.fleet import FIRST_FAULT_ROW
from benchmarks.speed.load import send_at_once, send_steadily
from benchmarks.speed.tables import at_most, row, table
from benchmarks.speed.throughput import usual_fleet
from offkilter.kafka.cluster import Cluster

SECONDS = 90  # three of the worker's checkpoint intervals


def changelog(bench: Bench) -> None:
    """Changelog bytes at a reading a second per asset, in real time."""
    cluster, fleet, topic = bench.cluster, usual_fleet(bench), bench.new_topic()
    warm, speed = FIRST_FAULT_ROW + fleet.stagger, bench.size(1, 15)
    options = bench.size([], ["--checkpoint-seconds", 30 / speed])
    models = {detector: bench.model(detector) for detector in bench.detectors or ["m2n2", "auto"]}
    send_at_once(cluster, topic, fleet.records(0, warm))
    records = pl.concat(fleet.records(warm, warm + SECONDS), rechunk=True)
    with ExitStack() as stack:  # the load is light, so the workers run side by side
        workers = {
            detector: stack.enter_context(bench.worker(model, topic, *options))
            for detector, model in models.items()
        }
        for worker in workers.values():
            worker.catch_up()
        input_starts = ends(cluster, topic)
        starts = {name: ends(cluster, f"{w.group}-assets-changelog") for name, w in workers.items()}
        send_steadily(cluster, topic, records, fleet.assets * speed)
        for worker in workers.values():
            worker.catch_up()

    pace = f"at {speed} times real time, checkpoints too" if bench.quick else "in real time"
    table(
        f"Changelog: {SECONDS} s of a reading a second from {fleet.assets:,} assets, {pace}",
        *("topic", "key and value bytes per reading", "times the input's"),
        *("bytes on the wire per reading", "times the input's"),
    )
    given, given_wire = _bytes_since(cluster, input_starts)
    row(
        "Input, uncompressed",
        f"{given / len(records):.0f}",
        "",
        f"{given_wire / len(records):.0f}",
        "",
    )
    for detector, start in starts.items():
        made, wire = _bytes_since(cluster, start)
        row(
            f"Changelog, `{detector}`",
            *(f"{made / len(records):.0f}", at_most(made / given, 1)),
            *(f"{wire / len(records):.0f}", at_most(wire / given_wire, 1)),
        )


def _bytes_since(cluster: Cluster, starts: list[TopicPartition]) -> tuple[int, int]:
    """Of keys and values; and as the broker sends them, with framing and any compression."""
    reports = []
    settings = {
        "isolation.level": "read_uncommitted",  # a killed worker may have left a transaction open
        "statistics.interval.ms": 100,
        "stats_cb": reports.append,
    }
    messages = read_all(cluster, starts, settings)
    plain = sum(len(message.key() or b"") + len(message.value() or b"") for message in messages)
    return plain, json.loads(reports[-1])["rx_bytes"]
