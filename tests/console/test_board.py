"""What the console keeps of its topics."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offkilter.console.board import Board, Limits
from offkilter.console.figures import all_plots, leading_plots
from offkilter.console.records import read_event, read_trace
from offkilter.protocol.status import Status
from tests.support.backtests import SECOND
from tests.support.published import audit, event, trace

PIECES = st.tuples(st.integers(0, 99), st.integers(1, 30), st.sets(st.sampled_from("abc")))


@given(st.lists(PIECES, min_size=1))
def test_traces_merge_by_time_in_any_order(pieces):
    board, wanted = Board(), set()
    for start, length, sensors in pieces:
        board.add_rows(*read_trace(trace("i", range(start, start + length), sensors)))
        wanted |= {(name, second) for name in sensors for second in range(start, start + length)}
    rows = board.rows("i")
    assert (np.diff(rows.time) > 0).all()
    assert {(name, second, second, second / 2) for name, second in wanted} == {
        (name, time / SECOND, actual, expected)
        for name, values in rows.sensors.items()
        for time, (actual, expected) in zip(rows.time, values, strict=True)
        if not np.isnan(actual)
    }


def test_a_long_incident_keeps_its_opening_and_its_end_and_plots_them_apart():
    board = Board()
    board.add_event(read_event(event("a")))
    for start in range(0, 100_000, 10_000):
        board.add_rows(
            *read_trace(trace("a anomaly 100", range(start, start + 256), [f"s{start}"]))
        )
    rows = board.rows("a anomaly 100")
    assert len(rows.time) == 1024
    stretches = all_plots(board.report("a anomaly 100"), rows)
    assert [(s.start // SECOND, *s.plots) for s in stretches] == [
        (start, f"s{start}") for start in (0, 70_000, 80_000, 90_000)
    ]
    board.add_event(read_event(event("a", action="updated", at=80_064)))
    board.add_event(read_event(event("a", action="closed", at=90_255)))
    assert list(leading_plots(board.report("a anomaly 100"), rows)) == ["s80000"]


def test_long_topics_leave_the_latest_and_the_plots_of_what_is_open():
    board = Board(Limits(assets=20, open=20, closed=20, actions=20, trace_bytes=30_000))
    board.add_rows(*read_trace(trace("old anomaly 1", range(64))))
    board.add_event(read_event(event("old", 1)))
    seconds = np.random.default_rng(0).permutation(range(100, 400)).tolist()
    for second in seconds:
        board.add_rows(*read_trace(trace(f"a anomaly {second}", range(64))))
        board.add_rows(*read_trace(trace(f"stray {second}", range(64))))
        for record in event("a", second), event("a", second, "closed"), audit("a", second=second):
            board.add_event(read_event(record))
    assert not board.notices()
    assert len(board.rows("old anomaly 1").time) == 64
    kept = [board.rows(f"{name} {s}") for name in ("a anomaly", "stray") for s in seconds]
    assert sum(rows.nbytes for rows in kept if rows.sensors) <= 30_000

    for second in seconds:
        board.add_event(read_event(event("b", second)))
        board.add_status(f"a{second}", Status("scoring", second * SECOND))
    now = board.snapshot()
    for times in (
        [report.changed for report in now.open],
        [report.incident.closed for report in now.closed],
        [action.time for action in now.actions],
        [status.time for status in now.statuses.values()],
    ):
        assert len(times) <= 20
        assert sorted(times)[-18:] == [second * SECOND for second in range(382, 400)]
    assert ["left out" in notice for notice in board.notices()] == [True, True]


def changed(record, **fields):
    return json.dumps(json.loads(record) | fields).encode()


@pytest.mark.parametrize(
    "record",
    [
        *(b"", b"\xff", b"[]", b"7", b'{"type": 7}', b'{"a":' * 10_000),
        event("a", kind="other"),
        event("a", score="high"),
        changed(event("a"), time="yesterday"),
        changed(event("a"), time="2026-01-01T00:00:00"),
        changed(event("a"), time="0001-01-01T00:00:00+10:00"),
        changed(audit("a"), type="com.example.created"),
        changed(audit("a"), time="0001-01-01T00:00:00+10:00"),
        trace("i", []),
        trace("i", [10**30]),
        changed(trace("i", range(3)), time=[1, 2]),
    ],
    ids=lambda record: "",
)
def test_foreign_records_are_skipped(record):
    assert (read_event(record), read_trace(record)) == (None, None)
