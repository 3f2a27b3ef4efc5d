"""A consuming process, watched from outside: by its group's offsets, its events and /proc."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Message, TopicPartition

from offkilter.kafka.cluster import TIMEOUT, Cluster
from tests.support.waiting import wait_until

PARTITIONS = 6
RETRY_SECONDS = 600  # seconds
_SAMPLE_SECONDS = 0.1
_MIN_SAMPLES = 3


class Pace(NamedTuple):
    """Of a consumer that works through a backlog."""

    rate: float  # readings a second
    cpu: float  # seconds for each reading, on all threads
    memory: int  # the most resident bytes
    events: int


class Consumer(AbstractContextManager):
    """Reads `topic` as `group`, and writes to `events_topic`. Leaving the block kills it."""

    def __init__(
        self, cluster: Cluster, topic: str, group: str, command: list[str], folder: Path
    ) -> None:
        self.cluster, self.group, self.events_topic = cluster, group, f"{group}-events"
        cluster.ensure_topic(self.events_topic, PARTITIONS)
        self._topic, self._offsets = topic, cluster.reader(group)
        self._log = folder / f"{group}.log"
        with self._log.open("a") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._offsets.close()

    def progress(self) -> int:
        """How many readings the group has committed."""
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.process.args} has ended:\n{self._log.read_text()[-3000:]}")
        committed = self._offsets.committed(every_partition(self._topic), TIMEOUT)
        return sum(max(partition.offset, 0) for partition in committed)

    def catch_up(self) -> None:
        end = self._end()
        wait_until(lambda: self.progress() >= end, f"{self.group} to catch up", RETRY_SECONDS)

    def pace(self, skipped: int, seconds: float) -> Pace:
        """From the slope of the committed offsets after `skipped` readings, for up to `seconds`."""
        end, samples = self._end(), []
        done = wait_until(
            lambda: (n := self.progress()) > skipped and n, "a warm-up", RETRY_SECONDS
        )
        began = time.monotonic()
        while done < end:
            elapsed = time.monotonic() - began
            if not samples or done > samples[-1][0]:
                samples.append((done, elapsed, *self._usage()))
            if elapsed > (seconds if len(samples) >= _MIN_SAMPLES else RETRY_SECONDS):
                break
            time.sleep(_SAMPLE_SECONDS)
            done = self.progress()
        else:
            # The last commit may have come late, so it counts only for want of others.
            if len(samples) < _MIN_SAMPLES:
                samples.append((done, time.monotonic() - began, *self._usage()))
        if len(samples) < 2:
            raise RuntimeError(f"{self.group} committed too seldom to be timed: see {self._log}")
        counts, times, cpu, memory = np.array(samples).T
        each, cpu_each = np.polyfit(counts, np.c_[times, cpu], 1)[0]
        return Pace(1 / each, cpu_each, int(memory.max()), len(self.events()))

    def events(self) -> list[dict]:
        """Those committed so far. A consumer that refused readings has not done its job."""
        refused = f"{self.group}-dead-letters"
        if self.cluster.partitions(refused):
            for letter in read_all(self.cluster, [TopicPartition(refused, 0, OFFSET_BEGINNING)]):
                raise RuntimeError(f"{self.group} refused a reading: {letter.headers()}")
        found = read_all(self.cluster, every_partition(self.events_topic))
        return [json.loads(message.value()) for message in found]

    def _end(self) -> int:
        """A worker stays one short on each partition where a row waits to be completed."""
        return sum(end.offset for end in ends(self.cluster, self._topic)) - PARTITIONS

    def _usage(self) -> tuple[float, int]:
        """CPU seconds so far, and resident bytes now."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        user, system, pages = int(fields[11]), int(fields[12]), int(fields[21])
        return (user + system) / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE")


def every_partition(topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(PARTITIONS)]


def ends(cluster: Cluster, topic: str) -> list[TopicPartition]:
    with closing(cluster.reader()) as reader:
        return [
            TopicPartition(topic, each.partition, reader.get_watermark_offsets(each, TIMEOUT)[1])
            for each in every_partition(topic)
        ]


def read_all(cluster: Cluster, starts: list[TopicPartition], settings=None) -> Iterator[Message]:
    """The committed records from these offsets on."""
    with closing(cluster.reader(settings=settings)) as reader:
        reader.assign(starts)
        unfinished = {start.partition for start in starts}
        while unfinished:
            for message in reader.consume(1000, 0.1):
                if message.error():
                    unfinished.discard(message.partition())
                else:
                    yield message
        reader.consume(1000, 0.3 if settings else 0)  # lets a last report of statistics arrive
