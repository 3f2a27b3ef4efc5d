"""The checks that every detector must pass."""

import functools

import msgspec
import numpy as np
import polars as pl
import pytest
import torch

import offkilter
from offkilter.data.frames import Layout, read_frame
from offkilter.data.samples import Samples
from offkilter.engine.engine import Engine
from offkilter.engine.score.sessions import Graph
from offkilter_training import export, train, training
from offkilter_training.detectors import DETECTORS
from tests.support.cuda import beyond_cuda, on_cuda
from tests.support.plant import add, assert_same_events, covered, outline, pump, row_of
from tests.support.state import field_of

QUICK = {
    "m2n2": {"epochs": 3},
    "gdn": {"epochs": 2},
    "goad": {"epochs": 1},
    "srnn-if": {"epochs": 1, "members": 3, "window": 5},
    "srnn-sf": {"epochs": 1, "members": 3, "window": 5},
    "ptad": {"inject_faults": True, "epochs": 2, "epoch_episodes": 3, "window": 8},
}

pytestmark = pytest.mark.parametrize("name", DETECTORS)


def with_set_point(frame):
    return frame.with_columns(set_point=40.0)


HISTORY = with_set_point(pump(1000, seed=100))
FAULTY = with_set_point(add(pump(400), "temp", 35, 200, 300))


@functools.cache
def trained_pair(name):
    """The model, and the torch module that it was exported from."""
    modules = []

    def keep_module(detector, sample):
        modules.append(detector)
        return export.export_graphs(detector, sample)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "export_graphs", keep_module)
        return train(HISTORY, name, settings=QUICK.get(name)), *modules


def scores_of(model, frame):
    return model.backtest(frame).scores["score"].to_numpy()


def assert_close(scores, wanted):
    np.testing.assert_allclose(scores, wanted, rtol=2e-3, atol=2e-3)


def test_onnx_equals_torch_at_other_batch_sizes(name):
    model, module = trained_pair(name)
    graph, random = Graph(model.trained.graphs["score"], "cpu"), torch.Generator().manual_seed(0)
    for assets, rows in [(1, 1), (4, 3), (33, 17)]:
        shape = assets, module.history_rows + min(rows, module.block_rows), 5
        given = {
            "rows": torch.randn(shape, generator=random),
            "weights": module.first_weights().detach().repeat(assets, 1),
            "memory": module.first_memory().repeat(assets, 1),
        }
        with torch.no_grad():
            wanted = module(**given)._asdict()
        for output, found in graph({key: value.numpy() for key, value in given.items()}).items():
            assert_close(found, wanted[output])


def test_saved_model_gives_the_same_results(name, tmp_path):
    model, _ = trained_pair(name)
    model.save(tmp_path / "model")
    before, after = model.backtest(FAULTY), offkilter.load(tmp_path / "model").backtest(FAULTY)
    assert after.scores.equals(before.scores)
    assert after.events == before.events


def test_seed_repeats_training(name):
    model, _ = trained_pair(name)
    assert train(HISTORY, name, settings=QUICK.get(name)).trained.version == model.trained.version


def test_later_rows_change_nothing_earlier(name):
    model, _ = trained_pair(name)
    for row in (100, 101, 211):
        assert_close(
            scores_of(model, add(FAULTY, "flow", 99, row))[:row], scores_of(model, FAULTY)[:row]
        )


def test_batching_changes_nothing(name):
    model, _ = trained_pair(name)
    other = with_set_point(pump(400, 5, "other"))[9:]
    mixed = pl.concat([FAULTY, other]).sort("time")
    readings, engine = read_frame(mixed, Layout()), Engine(model.trained)
    batches = np.split(np.arange(len(mixed)), range(7, len(mixed), 7))
    slots = engine.admit(readings.assets)
    steps = [
        engine.step(Samples.of(readings.take(rows)), slots[np.unique(readings.asset[rows])], rows)
        for rows in batches
    ]
    scores = np.full(len(mixed), np.nan)
    for step in steps:
        scores[step.aligned.rows.header["origin"]] = step.results.score
    assert_close(scores[mixed["asset"] == "pump-1"], scores_of(model, FAULTY))
    events = [e for step in steps for e, _, _ in step.raised if e.subject == "pump-1"]
    assert_same_events(msgspec.to_builtins(events), model.backtest(FAULTY).events)


def test_lasting_step_is_named_and_never_absorbed(name):
    model, _ = trained_pair(name)
    events = model.backtest(with_set_point(add(pump(2500), "temp", 35, 200))).events
    assert outline(events)[0] == ("pump-1", "anomaly", "opened", "temp")
    assert row_of(events[0]) >= 200
    assert covered(events, 2500)[210:].all()


def test_constant_sensor_scores_finitely_and_reports_a_change(name):
    model, _ = trained_pair(name)
    result = model.backtest(pump(300).with_columns(set_point=np.repeat([40, 40.01, 90], 100)))
    assert result.scores["score"].drop_nulls().is_finite().all()
    assert outline(result.events) == [("pump-1", "anomaly", "opened", "set_point")]
    assert row_of(result.events[0]) >= 200


def test_one_sensor_from_400_rows(name):
    model = train(HISTORY[:400].select("time", "temp"), name, settings=QUICK.get(name))
    assert covered(model.backtest(FAULTY.select("time", "temp")).events, 400)[210:300].all()


def test_too_little_data_is_a_clear_error(name):
    with pytest.raises(offkilter.InputError, match=r"too little data: found 30 normal rows"):
        train(HISTORY[:30], name, settings=QUICK.get(name))


def test_unknown_setting_is_a_clear_error(name):
    with pytest.raises(offkilter.InputError, match=r"bad setting windw.*takes .*trend_rows"):
        train(HISTORY, name, settings={"windw": 3})


def test_state_stays_finite_after_wild_values(name):
    model, _ = trained_pair(name)
    frame = with_set_point(pump(600))
    for row, wild in enumerate([1e200, np.nan, -np.inf, -1e200], start=100):
        frame = add(frame, "flow", wild, row, row + 1)
    engine = Engine(model.trained)
    slots = engine.admit(["pump-1"])
    scores = engine.step(Samples.of(read_frame(frame, Layout())), slots).results.score
    [snapshot] = engine.snapshot(slots)
    for field in ("rows", "level", "fast_ewma", "weights", "memory"):
        assert np.isfinite(field_of(snapshot, engine.schema, field)).all(), field
    assert np.isfinite(scores[model.trained.window.history_rows :]).all()
    assert np.median(scores[-100:]) < 1


def test_graphs_use_only_what_cuda_implements(name):
    for serialized in trained_pair(name)[0].trained.graphs.values():
        assert not beyond_cuda(serialized)


@pytest.mark.parametrize(
    "load",
    [
        pytest.param(lambda serialized: Graph(serialized, "cpu", bound=True), id="cpu"),
        pytest.param(on_cuda, id="cuda", marks=pytest.mark.gpu),
    ],
)
def test_padded_and_bound_calls_equal_plain_ones(name, load):
    trained, random = trained_pair(name)[0].trained, np.random.default_rng(0)
    history, block = trained.window.history_rows, trained.window.block_rows
    for job, serialized in trained.graphs.items():
        graph, plain = load(serialized), Graph(serialized, "cpu")
        for assets, rows in [(1, 1), (16, 3), (37, block)]:
            length = history + (min(rows, block) if job == "score" else block)
            weights = np.tile(trained.stats.weights, (assets, 1))
            given = {
                "rows": random.standard_normal((assets, length, 5), np.float32),
                "normal": (random.random((assets, block)) < 0.8).astype(np.float32),
                "weights": weights * (1 + random.random(weights.shape, np.float32) / 10),
                "memory": np.tile(trained.stats.memory, (assets, 1)),
            }
            found = graph(given)
            for output, wanted in plain(given).items():
                assert found[output].shape == wanted.shape
                assert_close(found[output], wanted)
                if job == "learn":  # a step is smaller than the tolerance
                    before = given["weights"]
                    assert_close((found[output] - before) * 100, (wanted - before) * 100)
