"""Small simulated data, and ways to look at the events that it gives."""

import json

import numpy as np
import polars as pl

from offkilter.data.frames import Layout, read_frame
from offkilter.formats.readings import encode_readings

START_MS = 1_767_225_600_000  # 2026-01-01


def pump(rows, seed=0, asset="pump-1"):
    """A healthy pump at a row a second: `temp` is 60 ± 2, and `flow` and `power` share a load."""
    rng = np.random.default_rng(seed)
    load = np.sin(2 * np.pi * np.arange(rows) / 50 + rng.uniform(0, 2 * np.pi))
    return pl.DataFrame(
        {
            "asset": [asset] * rows,
            "time": pl.Series(START_MS + 1000 * np.arange(rows)).cast(pl.Datetime("ms", "UTC")),
            "temp": rng.normal(60, 2, rows),
            "flow": rng.normal(32 + 2 * load, 0.3),
            "power": rng.normal(15 + load, 0.15),
            "vibration": rng.normal(1.5, 0.1, rows),
        }
    )


def add(frame, sensor, amount, start=0, end=None):
    """The frame with `amount` (a number or an array) added to a sensor from `start` to `end`."""
    values = frame[sensor].to_numpy().copy()
    values[start:end] += amount
    return frame.with_columns(pl.Series(sensor, values))


def row_of(event):
    """The row of a `pump` at which an event was raised."""
    return int(np.datetime64(event["time"].rstrip("Z"), "ms").astype(int) - START_MS) // 1000


def outline(events):
    """Each event as (asset, kind, action, leading sensor)."""
    return [
        (e["subject"], e["data"]["kind"], e["type"].split(".")[-1], e["data"]["sensors"][0]["name"])
        for e in events
    ]


def assert_same_events(events, wanted):
    """The same events in the same order for each asset. Figures may differ in the last digit."""

    def split(event):
        data = event["data"]
        figures = [data["score"]] + [s[k] for s in data["sensors"] for k in ("actual", "expected")]
        rest = {
            **event,
            "data": {**data, "score": 0, "sensors": [s["name"] for s in data["sensors"]]},
        }
        return rest, np.array(figures, float)

    found, wanted = (
        [split(e) for e in sorted(es, key=lambda e: e["subject"])] for es in (events, wanted)
    )
    assert [rest for rest, _ in found] == [rest for rest, _ in wanted]
    for (_, figures), (_, wanted_figures) in zip(found, wanted, strict=True):
        np.testing.assert_allclose(figures, wanted_figures, rtol=0.011)


def covered(events, rows):
    """For each row of a `pump`, whether an anomaly or a shift is open."""
    change = np.zeros(rows, int)
    for event, (_, kind, action, _) in zip(events, outline(events), strict=True):
        if kind != "data":
            change[row_of(event)] += {"opened": 1, "updated": 0, "closed": -1}[action]
    return change.cumsum() > 0


def story(events):
    """Each event as (kind, action, leading sensor), with a `data` incident's cause for its kind."""
    told = []
    for event, (_, kind, action, sensor) in zip(events, outline(events), strict=True):
        kind = event["data"].get("cause", kind)
        told.append((kind, action) if kind == "silent" else (kind, action, sensor))
    return told


def later(frame, seconds):
    """The frame with its times moved by a number of seconds, or by one for each row."""
    shift = np.broadcast_to(np.rint(np.multiply(seconds, 1000)).astype(int), len(frame))
    return frame.with_columns(pl.col("time") + pl.Series(shift).cast(pl.Duration("ms")))


def records(frame):
    """The key and value of each row's reading."""
    return list(encode_readings(read_frame(frame, Layout())))


def one_tag_messages(frame):
    """As `records`, with one for each value."""
    return [
        (key, json.dumps({**reading, "values": {sensor: value}}).encode())
        for key, reading in ((key, json.loads(message)) for key, message in records(frame))
        for sensor, value in reading["values"].items()
        if value is not None
    ]
