"""The speed benchmark's readings, on whose count and content each of its figures rests."""

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.speed.fleet import FAULT_ROWS, FIRST_FAULT_ROW, Fleet
from offkilter.formats.readings import ReadingDecoder


@given(st.integers(1, 50), st.integers(1, 5), st.integers(1, 32), st.integers(1, 60))
def test_records_decode_to_the_frame_and_are_counted(assets, sensors, stagger, seconds):
    fleet = Fleet(assets, sensors, stagger)
    frame, records = fleet.frame(0, seconds), pl.concat(fleet.records(0, seconds))
    readings = ReadingDecoder(fleet.sensor_names)(records["value"].to_list()).readings
    assert len(readings) == fleet.count(seconds)
    assert [readings.assets[n].encode() for n in readings.asset] == records["key"].to_list()
    np.testing.assert_array_equal(readings.time, frame["ts"] * 1000)
    np.testing.assert_array_equal(readings.values, frame[fleet.sensor_names])


def test_faults_come_as_often_as_asked_and_after_the_warm_up():
    fleet = Fleet(1000, stagger=1, fault_every=4000)
    faulty = fleet.frame(0, FIRST_FAULT_ROW + 80)["sensor_0"] > 65
    assert not faulty[: fleet.count(FIRST_FAULT_ROW)].any()
    assert faulty.sum() == 80 * 1000 // 4000 * FAULT_ROWS
