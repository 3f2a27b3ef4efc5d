"""Models of earlier releases open, and score as those releases scored."""

import json

import numpy as np
import polars as pl
import pytest

import offkilter
from tests.fixtures import FORMAT_1
from tests.support.plant import assert_same_events

FOLDERS = sorted((FORMAT_1 / "models").iterdir())

pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def test_model_gives_the_scores_and_events_of_its_release(folder):
    result = offkilter.load(folder).backtest(pl.read_parquet(FORMAT_1 / "readings.parquet"))
    wanted = pl.read_parquet(FORMAT_1 / "scores.parquet")[folder.name]
    np.testing.assert_allclose(result.scores["score"], wanted, rtol=2e-3, atol=2e-3)
    events = json.loads((FORMAT_1 / "events.json").read_text())
    assert_same_events(result.events, events[folder.name])


def test_saved_copy_keeps_its_version(folder, tmp_path):
    offkilter.load(folder).save(tmp_path / "copy")
    assert repr(offkilter.load(tmp_path / "copy")) == repr(offkilter.load(folder))
