import numpy as np
import pytest

from offkilter_training.faults import inject_faults
from tests.support.plant import pump


def healthy(rows):
    return pump(rows).drop("asset", "time").to_numpy().copy()


def injected(values, seed=0):
    return inject_faults(values, np.random.default_rng(seed))


def spans(labels):
    return np.flatnonzero(np.diff(labels, prepend=False, append=False)).reshape(-1, 2)


def test_each_fault_changes_one_sensor_and_only_labelled_rows():
    values = healthy(9000)
    faulty, labels = injected(values)
    changed = faulty != values

    np.testing.assert_array_equal(values, healthy(9000))
    assert not changed[~labels].any()
    assert [changed[start:end].any(axis=0).sum() for start, end in spans(labels)] == [1] * 30
    assert changed.any(axis=0).all()


def test_a_long_normal_stretch_comes_before_every_fault():
    starts, ends = spans(injected(healthy(9000))[1]).T
    assert (starts - [0, *ends[:-1]]).min() >= 150


def test_faults_are_the_same_in_any_units():
    values, units = healthy(6000), np.array([1e-6, 1, 1e3, 1e9])
    np.testing.assert_allclose(injected(values * units)[0], injected(values)[0] * units)


def test_a_wild_value_does_not_inflate_the_faults():
    values = healthy(6000)
    values[5] = 1e12
    assert np.abs(injected(values)[0] - values).max() < 100


def test_missing_values_stay_missing_and_take_no_fault():
    values = healthy(3000)
    values[:, 0] = values[::3, 1] = values[600:900] = np.nan
    faulty, labels = injected(values)

    np.testing.assert_array_equal(np.isnan(faulty), np.isnan(values))
    assert len(spans(labels)) == 9


@pytest.mark.parametrize("level", [0, 0.1])
def test_every_fault_on_a_constant_sensor_shows(level):
    faulty, labels = injected(np.full((6000, 1), level))
    assert all(np.abs(faulty[start:end] - level).max() > 1e-3 for start, end in spans(labels))


@pytest.mark.parametrize(("rows", "faults"), [(0, 0), (3, 0), (4, 1), (100, 1), (600, 2)])
def test_short_series_take_what_fits(rows, faults):
    assert len(spans(injected(healthy(rows))[1])) == faults
