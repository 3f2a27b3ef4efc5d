"""confluent-kafka's consume-and-produce loop: events and input offsets commit together."""

import time
from collections.abc import Callable

from confluent_kafka import Consumer, Message, Producer

QUIET_COMMIT_SECONDS = 1


def transact(
    brokers: str,
    topic: str,
    group: str,
    react: Callable[[list[Message]], list[tuple[bytes, bytes]]],
) -> None:
    """`react` turns a batch of readings into the keys and values of events, which never wait."""
    common = {"bootstrap.servers": brokers}
    reading = {"group.id": group, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = Consumer(common | reading | {"fetch.queue.backoff.ms": 10})
    # As the worker's: a transaction that follows hard on another is refused, and tried again.
    prompt = {"linger.ms": 1, "retry.backoff.ms": 20}
    producer = Producer(common | prompt | {"transactional.id": group})
    producer.init_transactions()
    consumer.subscribe([topic])
    committed = time.monotonic()
    while True:
        first = consumer.poll(0.1)
        events = [] if first is None else react([first, *consumer.consume(5000, 0)])
        if events or time.monotonic() > committed + QUIET_COMMIT_SECONDS:
            producer.begin_transaction()
            for key, value in events:
                producer.produce(f"{group}-events", value, key)
            offsets = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()
            committed = time.monotonic()
