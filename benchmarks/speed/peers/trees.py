"""confluent-kafka and River: a scaler and half-space trees for each asset, held only in memory."""

import sys
from collections import defaultdict

import orjson
from confluent_kafka import Message
from river import anomaly, preprocessing
from transact import transact

THRESHOLD = 0.99


def main(brokers: str, topic: str, group: str, _model: str) -> None:
    models = defaultdict(lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0))

    def react(messages: list[Message]) -> list[tuple[bytes, bytes]]:
        events = []
        for message in messages:
            model, values = models[message.key()], orjson.loads(message.value())["values"]
            if model.score_one(values) > THRESHOLD:
                events.append((message.key(), message.value()))
            model.learn_one(values)
        return events

    transact(brokers, topic, group, react)


if __name__ == "__main__":
    main(*sys.argv[1:])
