"""The fleet that Compose runs."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from offkilter.demo.fleet import live
from offkilter.demo.rounds import rounds

STORY = live()
MINUTE, DAY = 60 * 10**6, 86_400 * 10**6
NOW = int(STORY.time[0]) + 10 * DAY


def times(sent):
    return [time for readings in rounds(sent, NOW) for time in readings.time.tolist()]


def test_its_clock_runs_on_by_the_minute_and_stops_short_of_the_present():
    ticks = np.unique(times(0))
    assert set(np.diff(ticks)) == {MINUTE}
    assert NOW - 3 * DAY < ticks[-1] < NOW


@given(st.integers(0, 4 * len(STORY)))
def test_after_a_restart_it_carries_on_from_what_the_topic_holds(sent):
    assert times(sent) == times(0)[sent:]
