import math

import numpy as np
import polars as pl
import pytest
import torch

from offkilter_training import train
from tests.support.fitted import fitted, verdict_on
from tests.support.plant import add, outline, pump


@pytest.fixture(scope="module")
def goad():
    return train(pump(3000, seed=100), "goad")


def twins(rows, seed=0):
    """A plain table in which `left` and `right` nearly agree."""
    common, left, right, other = np.random.default_rng(seed).normal(size=(4, rows))
    return pl.DataFrame({"left": common + left / 10, "right": common + right / 10, "other": other})


def test_a_healthy_pump_is_quiet(goad):
    assert len(goad.backtest(pump(20_000, seed=1)).events) <= 2  # one incident opens and closes


@pytest.mark.parametrize(("sensor", "amount"), [("flow", 3), ("power", -1.5)])
def test_a_fault_names_its_sensor_and_expects_the_healthy_value(goad, sensor, amount):
    healthy = pump(600, seed=2)
    backtest = goad.backtest(add(healthy, sensor, amount, 300, 400))
    assert outline(backtest.events)[0] == ("pump-1", "anomaly", "opened", sensor)
    expected = backtest.expected[300:400, goad.trained.sensors.index(sensor)]
    assert np.abs(expected - healthy[sensor].to_numpy()[300:400]).mean() < abs(amount) / 5


def test_a_plain_table_has_no_warm_up_and_a_broken_relation_stands_out():
    model = train(twins(2000), "goad", settings={"window": 1, "detrend": False})
    broken = pl.DataFrame({"left": [1.5], "right": [-1.5], "other": [0.0]})
    scores = model.backtest(pl.concat([twins(500, seed=1), broken])).scores["score"]
    assert scores.null_count() == 0
    assert scores[-1] > 2 * scores[:-1].max()


def test_the_score_grows_in_proportion_far_from_normal():
    detector = fitted("goad", twins(400), window=1, epochs=2)
    score = verdict_on(detector, torch.tensor([[1e2, 0, 0], [1e4, 0, 0], [1e6, 0, 0]])).score[0]
    assert (score[1:] / score[:-1]).tolist() == pytest.approx([100, 100], rel=0.2)


@pytest.mark.parametrize("layers", [1, 5])
@pytest.mark.parametrize("epsilon", [0, 1e-3])
def test_the_confusion_is_the_score_of_the_paper(layers, epsilon):
    detector = fitted("goad", twins(400), window=1, epochs=1, layers=layers, epsilon=epsilon)
    rows = torch.tensor([[0.3, 0.2, -1], [1, 0.5, 2]])
    features = detector._features(rows, detector.matrix, detector.shift).double()
    distances = (features[:, :, None] - detector.centres).square().sum(-1)
    likelihoods = torch.logaddexp(-distances, torch.tensor(epsilon).log())
    wanted = -likelihoods.log_softmax(-1).diagonal(dim1=1, dim2=2).sum(-1)
    torch.testing.assert_close(detector.confusion(rows), wanted.float(), rtol=1e-3, atol=1e-3)


def test_with_epsilon_a_far_row_is_no_better_than_a_guess():
    detector = fitted("goad", twins(400), window=1, epochs=1, transformations=16, epsilon=1e-6)
    assert detector.confusion(torch.full((1, 3), 1e6)).item() == pytest.approx(16 * math.log(16))
