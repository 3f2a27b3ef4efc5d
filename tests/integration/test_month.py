"""A month in a plant, through the commands, on Apache Kafka."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from offkilter_training import train
from tests.support.command import offkilter
from tests.support.plant import add, later, pump, row_of
from tests.support.site import Site

DAY = 288  # rows, five minutes apart


def every_five_minutes(frame):
    return later(frame, 299 * np.arange(len(frame)))


def days(start, end=30):
    return int(start * DAY), int(end * DAY)


@pytest.fixture(scope="module")
def month():
    first, second, third = (pump(30 * DAY, seed, f"pump-{seed}") for seed in (1, 2, 3))
    first = add(first, "temp", np.linspace(0, 2, 30 * DAY))  # the weather
    first = add(first, "power", 6, *days(18, 20))
    second = add(second, "flow", -12, *days(3, 3.25))
    second = add(second, "temp", -40, *days(14.1, 14.9))  # opened up for maintenance
    second = add(second, "flow", -12, *days(24, 26))
    third = add(third, "vibration", 1.5, *days(7))  # rebuilt
    pumps = [every_five_minutes(each).with_row_index("row") for each in (first, second, third)]
    return pl.concat(pumps).sort("time")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The version in each of the folders `old` and `new`, and where those are."""
    folder, versions = tmp_path_factory.mktemp("models"), {}
    for name, detector, seed in ("old", "auto", 100), ("new", "baseline", 101):
        model = train(every_five_minutes(pump(3000, seed)), detector=detector)
        model.save(folder / name)
        versions[model.trained.version] = name
    return versions, folder


def test_month(brokers, month, models, tmp_path):
    versions, folder = models
    with Site(brokers, folder / "old", tmp_path) as site:
        settings = site.settings

        def operate(*words, status=0):
            done = offkilter(*words, "--brokers", brokers, "--group", settings.group, status=status)
            return done.stderr if status else done.stdout

        def live(start, end):
            rows = month.filter(pl.col("row").is_between(*days(start, end), closed="left"))
            rows.drop("row").write_csv(file := tmp_path / "readings.csv")
            offkilter("replay", file, "--brokers", brokers, "--topic", settings.input)
            site.wait_until_scored()

        options = "--session-seconds", 3, "--checkpoint-seconds", 600
        worker = site.start_worker(*options)
        live(0, 12)
        assert "no asset 'pump-9'" in operate("asset", "accept", "pump-9", status=2)
        assert "open: shift" in operate("asset", "status", "pump-3")
        operate("asset", "accept", "pump-3")
        live(12, 14)
        operate("asset", "mute", "pump-2", "--for", "1d")
        assert json.loads(operate("asset", "status", "pump-2", "--json"))["activity"] == "muted"
        live(14, 19)

        damaged = shutil.copytree(folder / "new", tmp_path / "damaged")
        (damaged / "score.onnx").write_bytes(b"half a copy")
        assert "damaged" in operate("model", "promote", damaged, status=2)
        operate("model", "promote", folder / "new")
        live(19, 19.5)
        progress = filter(None, (partition.progress() for partition in site.stored()))
        assert any(each.replay_from < each.published for each in progress)
        worker.kill()
        site.start_worker(*options)
        live(19.5, 25)
        assert "promoted  holds 3 asset(s)" in operate("model", "show").splitlines()[0]
        operate("model", "rollback")
        live(25, 30)
        events = site.events()
        assert not site.records(settings.dead_letters)

    def told(event):
        action, data = event["type"].rpartition(".")[2], event["data"]
        if "incident" not in data:
            return action
        day, model = row_of(event) // 300 // DAY, versions[data["model"]["version"]]
        return day, data["kind"], action, data["sensors"][0]["name"], model

    subjects = {event["subject"] for event in events}
    assert {name: [told(e) for e in events if e["subject"] == name] for name in subjects} == {
        "pump-1": [
            (18, "anomaly", "opened", "power", "old"),
            (20, "anomaly", "closed", "power", "new"),
        ],
        "pump-2": [
            (3, "anomaly", "opened", "flow", "old"),
            (3, "anomaly", "closed", "flow", "old"),
            "muted",
            (24, "anomaly", "opened", "flow", "new"),
            (26, "anomaly", "closed", "flow", "old"),
        ],
        "pump-3": [
            (7, "anomaly", "opened", "vibration", "old"),
            (10, "shift", "opened", "vibration", "old"),
            (10, "anomaly", "closed", "vibration", "old"),
            "accepted",
            (11, "shift", "closed", "vibration", "old"),
        ],
        "*": ["promoted", "rolled_back"],
    }
    assert len({event["data"].get("incident") for event in events} - {None}) == 5
