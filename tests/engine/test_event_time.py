"""Readings that come late, twice, seldom, not at all, or from a machine that is off."""

import json
import random

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offkilter.data.columns import Readings
from offkilter.data.files import read_files
from offkilter.data.frames import Layout, read_frame
from offkilter.data.samples import BAD
from offkilter.errors import InputError
from offkilter.formats.readings import encode_readings
from offkilter.model.backtest import run_backtest
from offkilter_training import train
from offkilter_training.detector import Settings
from offkilter_training.gridding import on_grid
from tests.support.plant import (
    add,
    assert_same_events,
    later,
    one_tag_messages,
    outline,
    pump,
    records,
    row_of,
    story,
)
from tests.support.rig import Rig, stumble_to_the_end
from tests.support.state import stored_field

HOUR, DAY = 3600, 86_400
FAULT = [("anomaly", "opened", "flow"), ("anomaly", "closed", "flow")]
SILENCE = [("silent", "opened"), ("silent", "closed")]


def blocked(rows=400, start=150):
    return add(pump(rows, 1), "flow", -12, start, start + 60)


def live(model, messages, **settings):
    rig = Rig(model.trained, **settings)
    rig.send_records(messages)
    rig.wait(11)
    rig.finish()
    return rig


def state_of(rig, name):
    rig.checkpoint()
    return stored_field(rig.stored(), "pump-1", name)


def plant(rows, seed):
    """A pump with a speed that follows `temp`, a ten-minute tag, and a set point sent on change."""
    rng, second = np.random.default_rng(seed + 1), np.arange(rows)
    return pump(rows, seed).with_columns(
        rpm=1390 + 1.5 * pl.col("temp").shift(fill_value=60) + rng.normal(0, 0.3, rows),
        oil=np.where(second % 600 == 0, rng.normal(40, 1, rows), np.nan),
        setting=np.where(second % 250 == 0, 10.0 + second // 250 % 2, np.nan),
    )


def switched_off(frame, start, end):
    off = pl.int_range(len(frame)).is_between(start, end - 1)
    rest = {"rpm": 0, "flow": 0, "power": 0, "vibration": 0, "temp": 20}
    return frame.with_columns(
        pl.when(off).then(value).otherwise(name).alias(name) for name, value in rest.items()
    )


@pytest.fixture(scope="module")
def plant_model():
    history = switched_off(plant(12_000, 100), 4000, 6000)
    return train(history, "baseline", settings={"off_when": "RPM < 50"})


@given(seed=st.integers(0, 2**32), one_tag=st.booleans())
def test_disorder_and_repeats_within_the_grace_change_nothing(model, seed, one_tag):
    rng, frame = random.Random(seed), blocked().filter(pl.int_range(400) % 47 != 46)
    messages = one_tag_messages(frame) if one_tag else records(frame)
    sent = messages + rng.sample(messages, 50)
    sent.sort(key=lambda record: seconds(record) + rng.uniform(0, 9.9))
    rig = live(model, sent)
    assert story(rig.events()) == FAULT
    assert_same_events(rig.events(), model.backtest(frame).events)
    assert not rig.dead_letters()


def seconds(record):
    return np.datetime64(json.loads(record[1])["ts"].rstrip("Z"), "ms").astype(int) / 1000


@given(seed=st.integers(0, 2**32), drift=st.sampled_from([0, 0.002]))
def test_jitter_and_a_slow_clock_give_the_clean_scores(model, seed, drift):
    shifts = np.random.default_rng(seed).uniform(-0.4, 0.4, 400) + drift * np.arange(400)
    clean, jittered = (model.backtest(f).scores for f in (blocked(), later(blocked(), shifts)))
    np.testing.assert_allclose(jittered["score"], clean["score"], atol=1e-4)
    assert jittered["anomaly"].equals(clean["anomaly"])


def test_tags_with_their_own_phases_make_one_row_a_step(model):
    tags = blocked().unpivot(index=["asset", "time"], variable_name="sensor")
    phases = tags["sensor"].replace_strict(
        {"temp": 0.0, "flow": 0.2, "power": 0.7, "vibration": 0.9}
    )
    rig = live(model, one_tag_messages(later(tags, phases.to_numpy()).sort("time")))
    assert story(rig.events()) == FAULT
    assert state_of(rig, "rows_seen") in (400, 401)


@pytest.mark.parametrize("file_for_each_tag", [False, True])
def test_file_of_tags_with_their_own_times_is_packed_and_scored_as_they_were_sent(
    model, file_for_each_tag, tmp_path
):
    rng, sensors = np.random.default_rng(0), model.trained.sensors
    fleet = pl.concat([blocked(), pump(400, 2, "pump-2")])
    tags = [
        later(fleet, 0.2 * number + rng.uniform(0, 0.05, 800)).select("asset", "time", name)
        for number, name in enumerate(sensors)
    ]
    long = [tag.unpivot(index=["asset", "time"], variable_name="tag") for tag in tags]
    for number, table in enumerate(tags if file_for_each_tag else [pl.concat(long)]):
        table.write_csv(tmp_path / f"{number}.csv")
    readings = read_files(sorted(tmp_path.iterdir()), Layout())
    assert readings.values.shape == (800, 4)
    assert on_grid(readings, Settings()).timing.step == pytest.approx(1e6, rel=0.01)

    sent = sorted((r for tag in tags for r in records(tag)), key=lambda r: json.loads(r[1])["ts"])
    assert sorted(encode_readings(readings)) == sorted(sent)
    events = run_backtest(model.trained, readings).events
    assert story(events) == FAULT
    assert_same_events(events, live(model, sent).events())


def test_whole_reading_in_order_is_scored_at_once(model):
    rig = Rig(model.trained)
    for record in records(blocked()):
        rig.send_records([record])
        rig.process()
        rig.commit()
        if rig.events():
            break
    assert len(rig.input) - 1 == row_of(rig.events()[0])


def test_stream_denser_than_the_grid_is_averaged(model):
    dense = pl.concat([later(add(blocked(), "temp", 8 * (-1) ** n), n / 10) for n in range(10)])
    rig = live(model, records(dense.sort("time")))
    assert story(rig.events()) == FAULT
    assert state_of(rig, "rows_seen") in (400, 401)


def test_stream_slower_than_the_grid_is_still_scored(model):
    result = model.backtest(later(blocked(), 599 * np.arange(400)))
    assert story(result.events) == FAULT


def test_late_reading_is_a_dead_letter_with_its_own_bytes(model):
    messages = records(blocked())
    messages.insert(120, late := messages.pop(100))
    rig = live(model, messages)
    ((offset, reason),) = rig.dead_letters()
    assert (offset, "grace period" in reason) == (120, True)
    assert [r.value for r in rig.output if r.topic == rig.settings.dead_letters] == [late[1]]
    assert story(rig.events()) == FAULT


@pytest.mark.parametrize("pause", [0, 60])
def test_reading_dated_a_day_ahead_is_set_aside(model, pause):
    rig, (ahead,) = Rig(model.trained), records(later(blocked()[100:101], DAY))
    rig.send_records([*records(blocked()[:100]), ahead])
    rig.wait(pause)
    rig.send_records(records(blocked()[100:110]))
    rig.finish()
    assert state_of(rig, "rows_seen") == 110
    assert [offset for offset, reason in rig.dead_letters() if "ahead" in reason] == [100]
    assert rig.published(rig.settings.dead_letters) == [json.loads(ahead[1])]
    assert not rig.events()


def test_one_tag_with_a_wrong_clock_does_not_take_the_others_with_it(model):
    wrong = one_tag_messages(later(blocked().select("asset", "time", "temp"), HOUR))
    right = records(blocked().drop("temp"))
    rig = live(
        model, right[:20] + [m for pair in zip(wrong[20:], right[20:], strict=True) for m in pair]
    )
    assert story(rig.events()) == [("missing", "opened", "temp"), *FAULT]


def test_row_dated_ahead_in_a_file_is_not_scored_and_is_mentioned(model, caplog):
    result = model.backtest(
        pl.concat([blocked()[:100], later(blocked()[:1], DAY), blocked()[100:]])
    )
    assert result.events == model.backtest(blocked()).events
    assert result.scores["score"][100] is None
    assert "1 reading(s) are dated far after" in caplog.text


def test_real_outage_is_a_silence_and_then_scoring_resumes(model):
    frame = later(blocked(), DAY * (np.arange(400) >= 100))
    result = model.backtest(frame)
    assert story(result.events) == SILENCE + FAULT
    assert [row_of(event) for event in result.events[:2]] == [99 + 300, 100 + DAY]
    rig = Rig(model.trained)  # which notices the silence by itself, before any later reading
    rig.send_records(records(frame[:100]))
    rig.wait(301)
    rig.commit()
    assert story(rig.events()) == SILENCE[:1]
    rig.send_records(records(frame[100:]))
    rig.finish()
    assert_same_events(rig.events(), result.events)


@pytest.mark.parametrize("missed", [3, 12, 25, 275])
def test_gap_splices_no_windows(model, missed):
    """The load has a period of 50 rows, so these gaps make it seem to jump."""
    frame = pump(1000, 1).filter(~pl.int_range(1000).is_between(200, 199 + missed))
    result = model.backtest(frame)
    unscored = min(2 * missed, model.trained.window.history_rows)
    assert result.scores["score"][200:].is_null().arg_true().to_list() == list(range(unscored))
    assert not result.events


def test_short_history_with_gaps_still_trains(caplog):
    model = train(later(pump(400, 100), (np.arange(400) - 250).clip(0) // 30 * 100), "baseline")
    assert "between its gaps" in caplog.text
    assert story(model.backtest(blocked()).events) == FAULT


def test_slow_tag_is_held_and_an_absent_one_is_named(plant_model):
    result = plant_model.backtest(plant(3000, 1))
    assert (result.events, result.scores["score"].null_count()) == ([], 32)
    result = plant_model.backtest(add(plant(3000, 1).drop("temp"), "flow", -12, 2000, 2060))
    assert story(result.events) == [("missing", "opened", "temp"), *FAULT]
    assert result.scores["score"].null_count() == 32


@pytest.mark.parametrize("seed", range(2, 6))
def test_slow_tags_usual_steps_are_quiet_and_its_fault_has_the_value_that_stands(plant_model, seed):
    frame = add(plant(3000, seed), "oil", 30, 2400)
    (event,) = plant_model.backtest(frame).events
    oil = event["data"]["sensors"][0]
    assert (oil["name"], row_of(event)) == ("oil", 2402)
    assert oil["actual"] == pytest.approx(frame["oil"][2400], rel=1e-3)


def test_value_is_held_for_a_bounded_time(plant_model):
    (event,) = plant_model.backtest(add(plant(3000, 1), "oil", np.nan, 1)).events
    assert story([event]) == [("missing", "opened", "oil")]
    assert 1200 < row_of(event) < 2400


def test_tag_that_turns_slow_is_one_incident_not_one_for_each_value(model):
    frame = add(pump(3000, 1), "temp", np.where(np.arange(3000) % 600, np.nan, 0))
    assert story(model.backtest(frame).events) == [("missing", "opened", "temp")]


def test_values_sent_only_on_change_give_the_rows_of_the_whole_stream():
    values = np.random.default_rng(0).normal(size=(2000, 2)).cumsum(axis=0).round() // 2
    time = np.arange(2000) * 1_000_000
    whole = Readings(["a", "b"], ["x"], np.zeros(2000, int), time, values)
    changes = np.where(np.diff(values, axis=0, prepend=np.nan) != 0, values, np.nan)
    sparse = Readings(["a", "b"], ["x"], np.zeros(2000, int), time, changes)
    sparse = sparse.take(np.isfinite(changes).any(axis=1))
    assert len(sparse) < 1500
    rows = on_grid(sparse, Settings(interval_seconds=1)).readings.values
    np.testing.assert_array_equal(rows, values[: len(rows)])
    assert len(rows) > 1980
    assert on_grid(whole, Settings()).timing.fill_rows  # so a model of either takes the other


def test_fault_that_is_the_last_thing_sent_is_reported_and_so_is_the_silence(model):
    rig = Rig(model.trained)
    rig.send_records(records(blocked()[:155].filter(pl.int_range(155) != 149)))
    rig.finish()
    assert not rig.events()  # they wait for row 149
    rig.restart()
    rig.wait(11)
    rig.commit()
    assert story(rig.events()) == FAULT[:1]
    rig.restart()
    rig.wait(299)
    rig.commit()
    assert len(rig.events()) == 1
    for _ in range(2):
        rig.wait(301)
        rig.commit()
        rig.restart()
    assert story(rig.events()) == FAULT[:1] + SILENCE[:1]


def test_asset_that_ends_long_before_its_file_is_silent(model):
    result = model.backtest(pl.concat([blocked()[:170], pump(1000, 2, "other")]))
    assert story(result.events) == FAULT[:1] + SILENCE[:1]


@pytest.mark.parametrize(("value", "cause"), [(BAD, "bad quality"), (61.5, "stuck")])
def test_bad_or_stuck_sensor_is_one_incident_and_nothing_is_learned(model, value, cause):
    readings = read_frame(add(blocked(1000, 500), "vibration", 0.05, 200), Layout())
    readings.values[100:700, 0] = value
    rig = Rig(model.trained)
    rig.send(readings)
    rig.process(200)
    level = state_of(rig, "level")
    rig.process(500)
    np.testing.assert_array_equal(state_of(rig, "level"), level)
    rig.finish()
    assert story(rig.events()) == [(cause, "opened", "temp"), *FAULT, (cause, "closed", "temp")]


def test_bad_quality_in_a_file_is_not_held(plant_model):
    tags = plant(1000, 1).unpivot(index=["asset", "time"], variable_name="sensor").drop_nans()
    bad = (pl.col("sensor") == "oil") & (pl.col("time") > pl.col("time").min())
    (event,) = plant_model.backtest(tags.with_columns(quality=~bad)).events
    assert (story([event]), row_of(event)) == ([("bad quality", "opened", "oil")], 627)


def test_fault_that_holds_one_value_is_an_anomaly_not_a_stuck_sensor(model):
    frame = pump(600, 1).with_columns(
        flow=pl.when(pl.int_range(600) < 100).then("flow").otherwise(0)
    )
    assert story(model.backtest(frame).events) == FAULT[:1]


def test_backlog_with_repeats_gives_the_timely_incidents(model):
    frame = add(blocked(6 * HOUR + 500, 3000), "flow", -12, 15_000, 15_060)
    messages, rig = records(frame), Rig(model.trained)
    rig.send_records(messages[:500])
    rig.wait(6 * HOUR)
    rig.commit()
    rig.send_records(messages[400:9000] + messages[8000:])
    assert min(stumble_to_the_end(rig, random.Random(0))) > 0
    assert story(rig.events()) == SILENCE + FAULT + FAULT
    assert_same_events(rig.events()[2:], model.backtest(frame).events)
    assert (
        len(rig.dead_letters()) == 89 + 989
    )  # repeats that are too old to be told from latecomers


@pytest.mark.parametrize("sends", [True, False])
def test_machine_that_is_off_raises_nothing_and_learns_nothing(plant_model, sends):
    frame = switched_off(add(plant(4000, 1), "vibration", 3, 3000, 3040), 500, 3000)
    frame = add(frame, "flow", -12, 3500, 3560)
    rig = Rig(plant_model.trained)
    rig.send_records(records(frame[:510]))
    rig.wait(11)
    level = state_of(rig, "level")
    rig.checkpoint()
    assert rig.stored().asset("pump-1").status.activity == "stopped"
    rig.send_records(records(frame[510:3000]) * sends)
    rig.wait(2 * DAY)
    np.testing.assert_array_equal(state_of(rig, "level"), level)
    rig.send_records(records(frame[3000:]))
    rig.finish()
    assert story(rig.events()) == FAULT


def test_off_rows_are_not_learned_as_normal(plant_model):
    assert plant_model.trained.training["normal_rows"] == 12_000 - 2000 - 60
    assert plant_model.trained.stats.scale[plant_model.trained.sensors.index("rpm")] < 4


@pytest.mark.parametrize(
    ("text", "message"),
    [("rpm", "like 'rpm < 50'"), ("speed < 5", "the sensors are"), ("rpm > 0", "no row")],
)
def test_wrong_off_condition_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        on_grid(read_frame(plant(100, 0), Layout()), Settings(off_when=text))


def test_rows_with_no_times_are_each_scored_whatever_the_grid(model):
    minutely = model.trained.timing._replace(step=60_000_000, pause=180_000_000)
    other = type(model)(type(model.trained)(**vars(model.trained) | {"timing": minutely}))
    scores = other.backtest(blocked().drop("time")).scores["score"]
    assert scores.equals(model.backtest(blocked()).scores["score"])


def test_record_keyed_by_anything_but_its_asset_is_refused_with_the_mend(model):
    (_, value), (_, other) = encode_readings(read_frame(pump(2), Layout()))
    rig = live(model, [(b"gateway", value), (b"pump-1.temp", value), (b'"pump-1"', other)])
    assert [(offset, "--rekey" in why) for offset, why in rig.dead_letters()] == [
        (0, True),
        (1, True),
    ]
    assert outline(rig.events()) == []
