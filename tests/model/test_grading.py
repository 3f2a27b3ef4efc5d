import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from offkilter.model.grading import grade
from tests.support.backtests import made_up_backtest, opening

WEEK = 7 * 24 * 3600


@given(seed=st.integers(0, 1000), rows=st.integers(6, 300), decimals=st.integers(0, 3))
def test_row_figures_equal_scikit_learns(seed, rows, decimals):
    rng = np.random.default_rng(seed)
    labels = rng.random(rows) < rng.uniform(0.05, 0.9)
    score = (rng.exponential(size=rows) + labels).round(decimals)  # rounding makes ties
    labels[2:4], score[:2], score[4] = [True, False], np.nan, 2

    found = grade(made_up_backtest(score, labels, assets="ab"))
    wanted = metrics.precision_recall_fscore_support(labels, score > 1, average="binary")[:3]
    assert (found.precision, found.recall, found.f1) == pytest.approx(wanted)
    scored = labels[2:], score[2:]
    assert found.average_precision == pytest.approx(metrics.average_precision_score(*scored))
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(*scored))


def test_one_alarm_catches_a_fault_but_earns_only_its_own_row():
    score, labels = np.zeros(300), np.zeros(300)
    labels[100:200], score[130] = 1, 2
    found = grade(made_up_backtest(score, labels, [opening(130)]))
    assert (found.faults, found.caught, found.delay_seconds, found.recall) == (1, 1, 30, 0.01)


def test_incidents_are_matched_to_the_faults_of_their_own_asset():
    labels = np.zeros((1000, 2))
    labels[100, 0] = labels[500:549, 0] = labels[700:750, 1] = 1
    events = [
        opening(104),  # just after a brief fault
        opening(300, kind="data"),
        opening(520, "b"),
        opening(570),  # too long after one
        opening(710, "b", "shift"),
    ]
    found = grade(made_up_backtest(np.zeros(2000), labels.ravel(), events, "ab"))
    assert (found.faults, found.caught, found.delay_seconds) == (3, 2, 7)
    assert [(i.asset, i.opened / 1e6) for i in found.false_incidents] == [("a", 570), ("b", 520)]
    assert found.false_per_week == pytest.approx(2 / (1900 / WEEK))


def test_an_alarm_that_is_always_on_is_false():
    found = grade(made_up_backtest(np.full(100, 2), np.arange(100) > 89, [opening(0)]))
    assert (len(found.false_incidents), found.precision) == (1, 0.1)


@pytest.mark.parametrize(
    ("label", "score", "undefined"),
    [
        (0, 0, {"median delay", "precision", "recall", "F1"}),
        (0, 2, {"median delay", "recall", "F1"}),
        (1, 2, {"false per asset per week"}),
        (1, np.nan, {"false per asset per week", "median delay", "precision"}),
    ],
)
def test_figures_that_need_both_kinds_of_row_are_undefined(label, score, undefined):
    figures = grade(made_up_backtest([score] * 9, [label] * 9)).figures()
    found = {name for name, figure in figures.items() if figure == "undefined"}
    assert found == undefined | {"average precision", "ROC-AUC"}
