"""Input that is not keyed by asset, or comes in several topics, on Apache Kafka."""

import json
import random

import polars as pl
import yaml

from offkilter.kafka.delivery import Record, deliver
from offkilter.model.backtest import run_backtest
from tests.support.command import offkilter
from tests.support.feed import Feed, fleet_rows
from tests.support.moments import QUICK, aborted_events, freeze_in_mid_commit
from tests.support.plant import START_MS, add, assert_same_events, outline, pump
from tests.support.registry import schema_registry
from tests.support.shapes import manual, producer


def configured(folder, title, **changes):
    """The options for a shape in the manual."""
    settings = yaml.safe_load(manual()[title]["yaml"]) | changes
    (folder / "shape.yaml").write_text(yaml.safe_dump(settings))
    return "--config", folder / "shape.yaml"


def test_shuffled_tags_with_no_key_give_the_incidents_of_the_backtest(site, model, tmp_path):
    rng, write = random.Random(1), producer("One tag in a message", "")
    frame = pl.concat(add(pump(400, n, f"pump-{n}"), "flow", -12, 150 + n, 220) for n in range(4))
    sent = [
        (row % 400 + rng.uniform(0, 8), record.value)
        for row, (asset, _, *values) in enumerate(frame.iter_rows())
        for record in write(
            asset, START_MS + row % 400 * 1000, dict(zip(frame.columns[2:], values, strict=True))
        )
    ]
    site.expect_rekeying()
    for _ in range(2):
        site.start_worker(*configured(tmp_path, "One tag in a message"))
    site.wait_for_members(2)
    messages = [value for _, value in sorted(sent + rng.sample(sent, 500))]
    messages.insert(1000, b"{")
    site.produce(((None, value) for value in messages), {"sticky.partitioning.linger.ms": 0})
    assert min(site.ends(site.settings.input)) > 1000
    site.wait_until_scored()

    assert len(site.events()) == 8
    assert_same_events(site.events(), model.backtest(frame).events)
    (letter,) = site.records(site.settings.dead_letters)
    assert (letter.value(), dict(letter.headers())["topic"]) == (b"{", site.settings.input.encode())
    operator = "--brokers", site.cluster.brokers, "--group", site.settings.group
    assert "done" in offkilter("asset", "freeze", "pump-2", *operator).stdout
    assert "frozen" in offkilter("asset", "status", "pump-2", *operator).stdout


def test_kills_change_nothing_on_the_way_through_the_rekeyed_topic(site, model):
    rng = random.Random(3)
    site.expect_rekeying()
    with Feed(site, model.trained) as feed:
        for _ in range(2):
            worker = site.start_worker("--rekey", *QUICK)
            site.wait_until_scored()
            freeze_in_mid_commit(site, rng, worker)
            worker.kill()
        site.start_worker("--rekey", *QUICK)
        feed.assert_as_if_undisturbed()
    assert aborted_events(site) > 0
    assert not site.records(site.settings.dead_letters)


def test_sensors_of_one_asset_may_come_in_several_topics(site, model):
    readings, other = fleet_rows(0, 300), f"{site.settings.group}-more"
    site.cluster.ensure_topic(other, len(site.partitions))
    for topic, columns in (site.settings.input, slice(2)), (other, slice(2, None)):
        rows = zip(readings.asset, readings.time.tolist(), readings.values.tolist(), strict=True)
        messages = (
            {"asset": readings.assets[asset], "ts": time}
            | {"values": dict(zip(readings.sensors[columns], values[columns], strict=True))}
            for asset, time, values in rows
        )
        deliver(site.cluster, (Record(topic, None, json.dumps(m).encode()) for m in messages))
    site.expect_rekeying()
    site.start_worker("--input", other)
    site.wait_until_scored(other)
    assert site.events()
    assert_same_events(site.events(), run_backtest(model.trained, readings).events)


def test_outage_of_the_registry_delays_readings_and_loses_none(site, model, tmp_path):
    title, frame = (
        next(t for t in manual() if t.startswith("Avro")),
        add(pump(300), "temp", 35, 200),
    )
    with schema_registry() as registry:
        write = producer(title, registry.url)
        site.produce(
            (record.key, record.value)
            for row, values in enumerate(frame.drop("asset", "time").to_dicts())
            for record in write("pump-1", START_MS + 1000 * row, values)
        )
        registry.outage = 503
        site.start_worker(*configured(tmp_path, title, **{"registry-url": registry.url}))
        site.wait_for_log("readings wait")
        assert sum(site.group_offsets()) == 0
        registry.outage = None
        site.wait_until_scored()
    assert outline(site.events()) == [("pump-1", "anomaly", "opened", "temp")]
    assert not site.records(site.settings.dead_letters)
