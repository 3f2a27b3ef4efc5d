"""Operators' commands to assets, among the readings of one partition."""

import random

import numpy as np
import pytest

from offkilter.protocol import commands
from offkilter.protocol.commands import HEADER
from tests.support.plant import START_MS, add, assert_same_events, pump, records, row_of, story
from tests.support.rig import Rig, stumble_to_the_end
from tests.support.state import stored_field

SECOND = 1_000_000
REBUILT = add(pump(2400), "temp", 35, 200)
SETTLES = [
    ("anomaly", "opened", "temp"),
    ("shift", "opened", "temp"),
    ("anomaly", "closed", "temp"),
]


def played(model, frame, script):
    """A rig whose input has the commands, each `(row, kind, details)`, before those rows."""
    rig, start = Rig(model.trained), 0
    for row, kind, details in script:
        rig.send_records(records(frame[start:row]) if row > start else [])
        rig.command(kind, "pump-1", **details)
        start = row
    rig.send_records(records(frame[start:]) if start < len(frame) else [])
    return rig


def finished(*arguments):
    rig = played(*arguments)
    rig.finish()
    return rig


def level(rig):
    return stored_field(rig.stored(), "pump-1", "level")


def test_accept_closes_the_shift_and_the_old_normal_is_then_a_fault(model):
    rig = finished(model, add(REBUILT, "temp", -35, 2300), [(1600, commands.Accept, {})])
    assert story(rig.events()) == [*SETTLES, ("shift", "closed", "temp"), SETTLES[0]]
    assert [row_of(event) for event in rig.events()[-2:]] == [1599, 2302]
    assert rig.audits() == ["offkilter.asset.accepted"]


def test_accept_need_not_wait_for_an_anomaly_to_settle(model):
    rig = finished(model, REBUILT, [(300, commands.Accept, {})])
    assert story(rig.events()) == [SETTLES[0], SETTLES[2]]
    assert row_of(rig.events()[-1]) == 299


def test_frozen_asset_is_scored_but_learns_nothing(model):
    frame = add(add(pump(1500), "temp", np.linspace(0, 2, 1500)), "flow", -12, 900, 950)
    before = level(finished(model, frame[:200], []))
    frozen = finished(model, frame, [(200, commands.Freeze, {})])
    thawed = finished(model, frame, [(200, commands.Freeze, {}), (1000, commands.Unfreeze, {})])

    assert story(frozen.events()) == [("anomaly", "opened", "flow"), ("anomaly", "closed", "flow")]
    np.testing.assert_array_equal(level(frozen), before)
    assert level(thawed)[0] > before[0] + 0.1
    assert [rig.stored().asset("pump-1").status.frozen for rig in (frozen, thawed)] == [True, False]


def test_reset_forgets_an_accepted_normal(model):
    rig = finished(model, REBUILT[:800], [(300, commands.Accept, {}), (600, commands.Reset, {})])
    assert story(rig.events()) == [SETTLES[0], SETTLES[2], SETTLES[0]]
    assert rig.audits() == ["offkilter.asset.accepted", "offkilter.asset.reset"]


@pytest.mark.parametrize("row", [300, 1600])
def test_reset_loses_no_open_incident(model, row):
    rig = finished(model, add(REBUILT, "temp", -35, 2000), [(row, commands.Reset, {})])
    latest = {event["data"]["incident"]: event for event in rig.events()}
    assert all(event["type"].endswith("closed") for event in latest.values())
    assert max(map(row_of, latest.values())) > 2000
    assert [told for told in story(rig.events()) if told[0] == "shift"] == [
        ("shift", "opened", "temp"),
        ("shift", "closed", "temp"),
    ]


@pytest.mark.parametrize(
    "script",
    [
        [(200, commands.Mute, {"length": 400 * SECOND})],
        [(200, commands.Mute, {"until": START_MS * 1000 + 600 * SECOND})],
        [(200, commands.Mute, {"length": 9999 * SECOND}), (600, commands.Unmute, {})],
    ],
)
def test_muted_asset_raises_and_learns_nothing_and_is_then_scored_again(model, script):
    frame = add(add(pump(1000), "temp", 35, 210, 590), "flow", -12, 900)
    during = finished(model, frame[:500], script[:1])
    assert during.stored().asset("pump-1").status.activity == "muted"
    np.testing.assert_array_equal(level(during), level(finished(model, frame[:200], [])))
    rig = finished(model, frame, script)
    assert story(rig.events()) == [("anomaly", "opened", "flow")]
    assert row_of(rig.events()[0]) == 902


def test_asset_that_is_unplugged_while_muted_is_silent_only_afterwards(model):
    rig = finished(model, pump(200), [(200, commands.Mute, {"length": 3600 * SECOND})])
    rig.wait(3600)
    rig.commit()
    assert rig.events() == []
    rig.wait(400)
    rig.commit()
    assert story(rig.events()) == [("silent", "opened")]


@pytest.mark.parametrize("seed", range(4))
def test_commands_replay_the_same_through_crashes(model, seed):
    frame = add(add(REBUILT, "flow", -12, 1750, 1800), "flow", -12, 2100, 2150)
    script = [
        (100, commands.Freeze, {}),
        (150, commands.Unfreeze, {}),
        (1600, commands.Accept, {}),
        (1700, commands.Mute, {"length": 200 * SECOND}),
        (2300, commands.Reset, {}),
    ]
    calm, troubled = finished(model, frame, script), played(model, frame, script)
    assert min(stumble_to_the_end(troubled, random.Random(seed))) > 0
    assert len(calm.audits()) == len(script)
    assert troubled.audits() == calm.audits()
    assert_same_events(troubled.events(), calm.events())


def test_status_shows_the_end_of_a_warm_up_without_waiting_for_a_checkpoint(model):
    rig, activities = Rig(model.trained), []
    for rows in pump(50).iter_slices(25):
        rig.send_records(records(rows))
        rig.process()
        rig.commit()
        activities.append(rig.stored().asset("pump-1").status.activity)
    assert activities == ["warming up", "scoring"]


def test_command_that_cannot_be_obeyed_changes_nothing(model):
    rig = played(model, REBUILT[:300], [(250, commands.Accept, {"group": "another"})])
    rig.command(commands.Accept, "pump-9")
    rig.send_records([(b"pump-1", b'{"action": "explode"}', ((HEADER, b"offkilter"),))])
    rig.finish()
    assert story(rig.events()) == SETTLES[:1]
    assert rig.audits() == ["offkilter.asset.refused"]
    assert [reason[:26] for _, reason in rig.dead_letters()] == ["the command cannot be read"]
    assert rig.stored().asset("pump-9") is None
