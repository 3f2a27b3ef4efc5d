import math

import numpy as np
import polars as pl
import pytest
import torch

from offkilter.data.frames import Layout, read_frame
from offkilter.errors import InputError
from offkilter_training import train
from offkilter_training.history import History, Split
from offkilter_training.training import build_detector
from tests.support.plant import add, outline, pump

SMALL = {"window": 8, "width": 16, "epochs": 3, "epoch_episodes": 15, "learning_rate": 0.01}
NOTHING = torch.zeros(0)


def fitted(values, labels, **settings):
    """A policy for one sensor whose values are already scaled."""
    split = Split.of(read_frame(pl.DataFrame({"x": values, "label": labels}), Layout()))
    torch.manual_seed(0)
    detector = build_detector("ptad", ["x"], {**SMALL, **settings})
    detector.fit(History(split, torch.tensor(values[:, None], dtype=torch.float32)))
    return detector


def with_faults(labels, size):
    return np.random.default_rng(0).normal(size=len(labels)) + size * labels


def alarm_share(detector, level):
    rows = level + torch.randn(8, 60, 1, generator=torch.Generator().manual_seed(1))
    return (detector.play(rows, detector.alarm_logit) > detector.alarm_logit).float().mean()


@pytest.fixture(scope="module")
def policy():
    """Taught that a rise of 2 is a fault."""
    labels = np.arange(3000) % 150 >= 120
    return fitted(with_faults(labels, 2), labels, alarm_probability=0.8)


@pytest.mark.parametrize(
    ("frame", "reason"),
    [(pump(500), "no label column"), (pump(500).with_columns(label=0), "no usable labelled")],
)
def test_without_faults_it_refuses_and_names_the_way_out(frame, reason):
    with pytest.raises(InputError, match=f"{reason}.*inject_faults=true"):
        train(frame, "ptad")


def test_it_alarms_on_the_labelled_kind_of_change_and_not_on_its_opposite(policy):
    assert alarm_share(policy, 2) > 0.8
    assert alarm_share(policy, 0) < 0.1
    assert alarm_share(policy, -1.5) < 0.1


def test_the_threshold_decides_both_the_score_and_the_remembered_decision(policy):
    rows = torch.randn(500, 8, 1) + torch.linspace(0, 2, 500)[:, None, None]
    memory = torch.rand(500, 8).round()
    sure = policy.policy(rows, memory)[0].sigmoid() > 0.8
    verdict = policy(rows, NOTHING, memory)

    assert 0 < sure.sum() < 500
    assert torch.equal(verdict.score[:, 0] > policy.threshold, sure)
    assert torch.equal(verdict.new_memory, torch.cat([memory[:, 1:], sure[:, None]], 1))
    assert not torch.equal(policy(rows, NOTHING, 1 - memory).score, verdict.score)


def test_the_score_keeps_growing_where_the_probability_is_one(policy):
    rows = torch.tensor([1e2, 1e4, 1e6])[:, None, None].expand(3, 8, 1)
    low, middle, high = policy(rows, NOTHING, torch.zeros(3, 8)).score[:, 0].tolist()
    assert 10 * low < middle < high / 10 < math.inf


def test_rewards_set_how_readily_it_alarms():
    labels = np.arange(3000) % 150 >= 120
    values, quick = with_faults(labels, 1), {"epochs": 1, "alarm_probability": 0.5}
    eager = fitted(values, labels, reward_miss=-20, **quick)
    wary = fitted(values, labels, reward_false_alarm=-20, **quick)

    assert alarm_share(eager, 0.5) > alarm_share(wary, 0.5) + 0.5


def test_it_learns_from_one_fault_at_the_very_end_of_the_history():
    labels = np.arange(2000) >= 1950
    detector = fitted(with_faults(labels, 4), labels)

    assert alarm_share(detector, 4) > 0.3
    assert alarm_share(detector, 0) < 0.01


def test_taught_by_injected_faults_it_names_the_faulty_one_of_two_related_sensors():
    model = train(pump(3000), "ptad", settings={**SMALL, "window": 16, "inject_faults": True})
    events = model.backtest(add(pump(3000, seed=1), "power", -4, 2000, 2040)).events

    assert outline(events) == [("pump-1", "anomaly", a, "power") for a in ("opened", "closed")]
