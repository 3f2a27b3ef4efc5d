"""Faust: an agent that keeps each asset's window in a table, on uvloop and orjson.

It delivers at least once: in its exactly-once mode, an agent's sends do not join the transaction.
"""

import sys

import faust
import uvloop
from windows import Scorer


async def main(brokers: str, topic: str, group: str, model: str) -> None:
    scorer = Scorer(model)
    app = faust.App(group, broker=f"kafka://{brokers}", web_enabled=False, topic_partitions=6)
    windows = app.Table("windows", default=bytes, value_type=bytes)
    events = app.topic(f"{group}-events")

    @app.agent(app.topic(topic, key_type=str))
    async def score(readings):
        async for reading in readings:
            asset = reading["asset"]
            windows[asset] = window = scorer.slide(windows[asset], reading["values"])
            if scorer.is_anomalous(window):
                await events.send(key=asset, value=reading)

    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
