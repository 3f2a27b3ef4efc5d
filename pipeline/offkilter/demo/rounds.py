"""Produces the fleet's story round after round: `python -m offkilter.demo.rounds`."""

import dataclasses
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

import numpy as np
import typer
from confluent_kafka import TopicPartition

from offkilter.data.columns import Readings
from offkilter.demo.fleet import STORY, live
from offkilter.kafka.cluster import TIMEOUT, Cluster
from offkilter.kafka.replay import replay_readings
from offkilter.protocol.topics import READINGS_TOPIC

_SPEED = 600  # a round in about seven minutes
_QUIET_START = 32 * 3600 * 10**6  # microseconds that are sent at once: until just before a fault


def rounds(sent: int, now: int) -> Iterator[Readings]:
    """What follows the first `sent` readings, for as long as a round ends before `now`."""
    story = live()
    times = np.unique(story.time)
    length = int(len(times) * (times[1] - times[0]))
    done, row = divmod(sent, len(story))
    for shift in range(done * length, now - int(times[-1]), length):
        yield dataclasses.replace(story, time=story.time + shift).take(slice(row, None))
        row = 0


def main(
    brokers: Annotated[str, typer.Option(envvar="OFFKILTER_BROKERS")],
    topic: Annotated[str, typer.Option(envvar="OFFKILTER_TOPIC")] = READINGS_TOPIC,
) -> None:
    print(
        f"{STORY}\nThen all are as new, a jump that raises incidents too, and it repeats.",
        flush=True,
    )
    cluster = Cluster(brokers)
    hurry_until = live().time[0] + _QUIET_START
    for readings in rounds(_count(cluster, topic), now=time.time_ns() // 1000):
        hurried = int(np.searchsorted(readings.time, hurry_until))
        if hurried:
            replay_readings(cluster, topic, readings.take(slice(hurried)))
        replay_readings(cluster, topic, readings.take(slice(hurried, None)), _SPEED)
    print("The fleet's clock has reached the present.")


def _count(cluster: Cluster, topic: str) -> int:
    """How many readings the topic has had, so that a restart carries on from there."""
    partitions = [TopicPartition(topic, number) for number in range(cluster.partitions(topic))]
    with closing(cluster.reader()) as reader:
        return sum(reader.get_watermark_offsets(p, TIMEOUT)[1] for p in partitions)


if __name__ == "__main__":
    typer.run(main)
