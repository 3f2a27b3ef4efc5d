import re

import numpy as np
import polars as pl
import pytest

from offkilter import InputError
from offkilter.data.frames import Layout, read_frame
from offkilter.model.grading import Grade
from offkilter_training import compare
from offkilter_training.advice import describe, recommend
from offkilter_training.compare import Entry, compare_detectors, plan_trial
from tests.support.command import offkilter
from tests.support.plant import add, pump


def labelled(start):
    frame = add(pump(2000), "temp", 35, start, start + 50)
    return read_frame(
        frame.with_columns(label=pl.int_range(2000).is_between(start, start + 49)), Layout()
    )


@pytest.fixture
def trainings(model, monkeypatch):
    """Stands in for training, and keeps what each detector was given. `goad` refuses."""
    given = {}

    def train_detector(readings, name, seed, settings):
        given[name] = readings, settings
        if name == "goad":
            raise InputError("too little data")
        return model.trained

    monkeypatch.setattr(compare, "train_detector", train_detector)
    return given


def test_the_command_grades_on_injected_faults_and_says_so(tmp_path):
    pump(3000).write_csv(tmp_path / "data.csv")
    output = offkilter("compare", tmp_path / "data.csv", "--detector", "m2n2").stdout
    assert "earlier 1800 rows" in output
    assert "graded on injected faults" in output
    assert re.search(r"^m2n2 +0\.\d+ +[34] of 4 ", output, re.MULTILINE)
    assert "Recommended: --detector m2n2" in output


def test_each_asset_is_cut_in_time_and_only_its_later_part_is_spoiled():
    frame = pl.concat([pump(1000, asset="a"), pump(2000, asset="b")]).reverse()
    trial = plan_trial(read_frame(frame, Layout()), 0.5, seed=0)
    readings = trial.readings
    seconds = (readings.time - readings.time.min()) / 1e6
    halves = np.array([{"a": 500, "b": 1000}[name] for name in readings.assets])
    np.testing.assert_array_equal(trial.later, seconds >= halves[readings.asset])
    changed = (trial.graded.values != readings.values).any(axis=1)
    assert set(readings.asset[changed]) == {0, 1}
    assert not (changed & ~(trial.later & trial.graded.labels)).any()


def test_labels_grade_the_later_part_and_a_refusal_is_a_row(trainings):
    trial = plan_trial(labelled(1205), 0.6, seed=0)  # too early for a detector that starts cold
    outcomes = compare_detectors(trial, ["goad", "m2n2", "ptad"], 0, {"settle_rows": 500})
    text = describe(trial, outcomes)
    assert re.search(r"^m2n2 +\S+ +1 of 1 +[0-3] s +0 ", text, re.MULTILINE)
    assert re.search(r"^goad +refused: too little data$", text, re.MULTILINE)
    assert "graded on injected" not in text
    assert "ptad learned from injected faults." in text
    assert len(trainings["m2n2"][0]) == 1200
    assert trainings["m2n2"][1] == {"settle_rows": 500}
    assert trainings["ptad"][1] == {"settle_rows": 500, "inject_faults": True}


def test_faults_in_the_earlier_part_teach_ptad_but_cannot_grade(trainings):
    trial = plan_trial(labelled(500), 0.6, seed=0)
    (entry,) = compare_detectors(trial, ["ptad"], 0, {})
    assert trial.injected
    assert entry.grade.faults == 2
    assert trainings["ptad"][1] == {"inject_faults": False}


@pytest.mark.parametrize(("name", "settings"), [("m2m2", {}), ("m2n2", {"windw": 3})])
def test_a_misspelling_is_found_before_any_training(trainings, name, settings):
    with pytest.raises(InputError, match=r"m2m2|windw"):
        compare_detectors(plan_trial(labelled(1500), 0.6, 0), ["gdn", name], 0, settings)
    assert not trainings


def entry(name, accuracy, cost, caught=10, false=0):
    grade = Grade(10, caught, 1, [None] * false, false, *[accuracy] * 5)
    return Entry(name, grade, cost, 1, False)


@pytest.mark.parametrize(
    ("entries", "advice"),
    [
        ([entry("gdn", 0.9, 1), entry("baseline", 0.88, 2)], "baseline. It is as good as any"),
        ([entry("gdn", 0.9, 9), entry("baseline", 0.7, 1)], "gdn. It has the highest"),
        ([entry("gdn", 0.9, 9), entry("m2n2", 0.88, 1)], "m2n2. It is as good as gdn"),
        ([entry("gdn", 0.9, 1, false=20), entry("m2n2", 0.8, 9)], "m2n2. It has the highest"),
        ([entry("gdn", 0.0, 1, caught=0)], "No recommendation"),
    ],
)
def test_the_recommendation(entries, advice):
    assert advice in recommend(entries)
