"""The demo tells its story, with a model that this project's training makes."""

import os
import signal
from datetime import datetime, timedelta

import offkilter
from offkilter.cli.output import event_line
from offkilter.demo import fleet
from offkilter.demo.stream import MODEL
from offkilter.model.backtest import run_backtest
from offkilter_training.training import train_detector
from tests.support.browser import chromium
from tests.support.command import offkilter as command
from tests.support.console import running
from tests.support.plant import outline


def packaged_events(**options):
    return run_backtest(offkilter.load(MODEL).trained, fleet.live(), **options).events


def test_demo_prints_the_faults_and_not_the_drift():
    events = packaged_events()
    assert outline(events) == [
        ("pump-4", "anomaly", "opened", "flow"),
        ("pump-4", "anomaly", "closed", "flow"),
        ("pump-6", "shift", "opened", "vibration"),
    ]
    printed = command("demo", env={"OFFKILTER_INPUT": "the-users-own"}).stdout.splitlines()
    assert sorted(line.split("score")[0] for line in printed) == [
        event_line(event).split("score")[0] for event in events
    ]


def test_demo_shows_itself_in_the_console_and_ends_on_ctrl_c():
    with running("demo", "--console", "--port", 0) as (demo, address), chromium() as browser:
        page = browser.new_page()
        page.goto(address)
        page.get_by_role("link", name="6 scoring", exact=True).wait_for(timeout=120_000)
        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(30) == 0
        assert "Traceback" not in demo.stderr.read()


def test_the_drift_would_trouble_a_frozen_model():
    assert ("pump-2", "anomaly", "opened", "bearing_temp") in outline(packaged_events(adapt=False))


def test_retraining_gives_the_packaged_models_incidents():
    """If training has changed, remake the packaged model: python -m tools.demo_model"""
    retrained, packaged = train_detector(fleet.history(), "auto"), offkilter.load(MODEL).trained
    assert retrained.training["settings"] == packaged.training["settings"]
    events, wanted = run_backtest(retrained, fleet.live()).events, packaged_events()
    assert outline(events) == outline(wanted)
    for pair in zip(events, wanted, strict=True):
        found, known = (datetime.fromisoformat(event["time"]) for event in pair)
        assert abs(found - known) <= timedelta(minutes=2)
