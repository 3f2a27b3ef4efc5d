"""The floor for throughput: consumes, decodes into columns, and does nothing more."""

import gc
import sys

from confluent_kafka import Consumer

import offkilter
from offkilter.formats.readings import ReadingDecoder


def main(brokers: str, topic: str, group: str, model: str) -> None:
    decode = ReadingDecoder(offkilter.load(model).trained.sensors)
    settings = {"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest"}
    consumer = Consumer(settings | {"fetch.queue.backoff.ms": 1, "auto.commit.interval.ms": 200})
    consumer.subscribe([topic])
    gc.disable()
    while True:
        decode([message.value() for message in consumer.consume(5000, 0.1)])


if __name__ == "__main__":
    main(*sys.argv[1:])
