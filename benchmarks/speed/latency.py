"""The time from producing a reading to seeing, committed, the event that it causes."""

import dataclasses
import json
import sys
import time
from contextlib import closing
from datetime import datetime

import numpy as np
import polars as pl

from benchmarks.speed.bench import Bench
from benchmarks.speed.consumer import Consumer, ends
from benchmarks.speed.fleet import FIRST_FAULT_ROW, Fleet
from benchmarks.speed.load import send_at_once, send_steadily
from benchmarks.speed.tables import at_most, row, table
from benchmarks.speed.throughput import peak, usual_fleet

FAULT_EVERY = 4000  # readings; a fault's incident opens and closes
SETTLING_SHARE = 0.15  # of the readings, whose events are not counted
LAST_EVENT_SECONDS = 2


def latency(bench: Bench) -> None:
    """p99 at half of peak load, against a bare transactional loop."""
    fleet = dataclasses.replace(usual_fleet(bench), fault_every=FAULT_EVERY)
    warm = FIRST_FAULT_ROW + fleet.stagger
    detectors = bench.detectors or ["m2n2", "auto"]
    rates = {detector: bench.load or peak(bench, detector).rate / 2 for detector in detectors}
    table(
        "From a reading to its committed event",
        *("consumer", "readings/s", "events", "p50, ms", "p99, ms", "p99, times the loop's"),
    )
    for detector, rate in rates.items():
        stop = warm + int(rate * bench.size(24, 4) / fleet.assets)
        records = pl.concat(fleet.records(warm, stop), rechunk=True)

        topic = bench.new_topic()
        with bench.script(sys.executable, "bare_loop", topic, FAULT_EVERY // 2) as loop:
            cells, bare = _measure(loop, topic, fleet, warm, records, rate)
        row("Bare transactional loop", *cells, "")
        topic = bench.new_topic()
        with bench.worker(bench.model(detector), topic) as worker:
            cells, ours = _measure(worker, topic, fleet, warm, records, rate)
        row(f"`offkilter run`, `{detector}`", *cells, at_most(ours / bare, 3))


def _measure(
    consumer: Consumer, topic: str, fleet: Fleet, warm: int, records: pl.DataFrame, rate: float
) -> tuple[list[str], float]:
    """A row's cells, and the p99."""
    cluster, seen = consumer.cluster, []
    send_at_once(cluster, topic, fleet.records(0, warm))
    consumer.catch_up()
    with closing(cluster.reader(settings={"enable.partition.eof": False})) as reader:
        reader.assign(ends(cluster, consumer.events_topic))

        def watch(seconds: float) -> None:
            while (message := reader.poll(seconds)) is not None:
                seen.append((time.monotonic(), message.value()))
                seconds = 0

        sent = send_steadily(cluster, topic, records, rate, pause=watch)
        # A consumer that has fallen behind has its slowest events still to come.
        end, checked = fleet.count(warm) + len(records) - fleet.assets // 2, time.monotonic()
        while time.monotonic() < checked + LAST_EVENT_SECONDS:
            watch(0.02)
            if consumer.progress() < end:
                checked = time.monotonic()

    causes = records.select("key", "ts", sent=sent).slice(int(SETTLING_SHARE * len(records)))
    matched = pl.DataFrame([_cause(*each) for each in seen]).join(causes, on=["key", "ts"])
    middle, worst = np.percentile((matched["seen"] - matched["sent"]) * 1000, [50, 99])
    achieved = len(sent) / (sent[-1] - sent[0])
    return [f"{achieved:,.0f}", f"{len(matched):,}", f"{middle:.1f}", f"{worst:.1f}"], worst


def _cause(seen: float, value: bytes) -> dict:
    """An event has the asset and the time of the reading that caused it."""
    event = json.loads(value)
    second = datetime.fromisoformat(event["time"]).timestamp()
    return {"key": event["subject"].encode(), "ts": round(second * 1000), "seen": seen}
