"""One small table, and the readings that every spelling of it must give."""

import numpy as np
import polars as pl

NAN = float("nan")
CLEAN = """\
time,asset,temp,flow,running,label
2026-01-13 12:00:00,007,71.5,1200.25,true,0
2026-01-13 12:00:00,b,-0.5,,false,1
2026-01-02 00:30:01,007,72,999,true,0
"""


def microseconds(*times):
    return np.array(times, "datetime64[us]").astype(int).tolist()


def assert_clean(readings, labels=(False, True, False)):
    assert [name.lower() for name in readings.sensors] == ["temp", "flow", "running"]
    assert [readings.assets[index] for index in readings.asset] == ["007", "b", "007"]
    noon = "2026-01-13T12:00"
    assert readings.time.tolist() == microseconds(noon, noon, "2026-01-02T00:30:01")
    wanted = [[71.5, 1200.25, 1], [-0.5, NAN, 0], [72, 999, 1]]
    np.testing.assert_array_equal(readings.values, wanted)
    assert readings.labels is None if labels is None else tuple(readings.labels) == labels


def with_times(noon, night):
    return CLEAN.replace("2026-01-13 12:00:00", noon).replace("2026-01-02 00:30:01", night)


def clean_frame():
    return pl.read_csv(CLEAN.encode(), try_parse_dates=True)
