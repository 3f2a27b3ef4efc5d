"""The floor for latency: scores nothing, and answers every nth reading with an event."""

import json
import sys
from datetime import UTC, datetime

from confluent_kafka import Message
from transact import transact


def main(brokers: str, topic: str, group: str, every: str) -> None:
    nth, seen = int(every), 0

    def react(messages: list[Message]) -> list[tuple[bytes, bytes]]:
        nonlocal seen
        chosen = messages[-seen % nth :: nth]
        seen += len(messages)
        return [(message.key(), _event(json.loads(message.value()))) for message in chosen]

    transact(brokers, topic, group, react)


def _event(reading: dict) -> bytes:
    time = datetime.fromtimestamp(reading["ts"] / 1000, UTC).isoformat()
    return json.dumps({"subject": reading["asset"], "time": time}).encode()


if __name__ == "__main__":
    main(*sys.argv[1:])
