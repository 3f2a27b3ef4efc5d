"""The peer: a Faust agent as its documentation shows one, with a table and the same ONNX model.

It scores each record and keeps each asset's window in the table. It does not adapt.
"""

import asyncio
import sys

import faust
import numpy as np

import offkilter
from offkilter.engine.graphs import Graph


async def main(model: str, brokers: str, topic: str, group: str) -> None:
    trained = offkilter.load(model).trained
    graph, normal = Graph(trained.graphs["score"], "cpu"), trained.normal
    length = trained.rules.history_rows + 1
    app = faust.App(group, broker=f"kafka://{brokers}", web_enabled=False, broker_commit_interval=1)
    windows = app.Table("windows", default=bytes, value_type=bytes, partitions=6)
    alerts = app.topic(f"{group}-alerts")

    @app.agent(app.topic(topic, key_type=str))
    async def score(readings):
        async for reading in readings:
            asset, values = reading["asset"], reading["values"]
            row = (np.array([values[s] for s in trained.sensors]) - normal.centre) / normal.scale
            window = (windows[asset] + row.astype(np.float32).tobytes())[-length * row.size * 4 :]
            windows[asset] = window
            rows = np.frombuffer(window, np.float32).reshape(1, -1, row.size)
            if rows.shape[1] == length:
                given = {
                    "rows": rows,
                    "weights": normal.weights[None],
                    "memory": normal.memory[None],
                }
                if graph(given)["score"].item() > trained.rules.threshold:
                    await alerts.send(key=asset, value=reading)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
