"""The command line: files in and out, options from elsewhere, and mistakes."""

import json
import subprocess
import sys

import polars as pl
import pytest

from tests.support.command import offkilter
from tests.support.plant import add, outline, pump


@pytest.fixture
def data(tmp_path):
    add(pump(400), "temp", 35, 200, 300).write_csv(tmp_path / "data.csv")
    return tmp_path / "data.csv"


def test_train_then_backtest(data, tmp_path):
    history, config, model = (tmp_path / name for name in ("h.parquet", "c.yaml", "model"))
    pump(600, seed=100).write_parquet(history)
    config.write_text("detector: m2n2\nset: {window: 8, epochs: 2}\nignore: [vibration]\nseed: 1\n")
    offkilter("train", history, "--config", config, "--out", model, env={"OFFKILTER_SEED": "2"})
    manifest = json.loads((model / "manifest.json").read_text())
    assert manifest["sensors"] == ["temp", "flow", "power"]
    assert (manifest["training"]["seed"], manifest["training"]["settings"]["window"]) == (2, 8)

    scores, events = tmp_path / "scores.csv", tmp_path / "events.jsonl"
    printed = offkilter("backtest", model, data, "--scores", scores, "--events", events).stdout
    table = pl.read_csv(scores, try_parse_dates=True)
    assert table.columns == ["asset", "time", "score", "anomaly"]
    assert table["time"].to_list() == pump(400)["time"].to_list()
    assert table["score"].is_null().arg_true().to_list() == list(range(7))
    assert table["anomaly"][205:300].all()
    assert not table["anomaly"][:200].any()
    written = [json.loads(line) for line in events.read_text().splitlines()]
    assert outline(written) == [("pump-1", "anomaly", a, "temp") for a in ("opened", "closed")]
    assert "pump-1  anomaly opened" in printed


def test_mistakes_end_with_status_2_and_the_cause(model_folder, data, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("scorse: x.csv\n")
    mistakes = {
        "not a model folder": ["backtest", tmp_path, data],
        "nowhere.csv": ["backtest", model_folder, tmp_path / "nowhere.csv"],
        ".csv or .parquet": ["backtest", model_folder, data, "--scores", tmp_path / "s.xls"],
        "scorse": ["backtest", model_folder, data, "--config", config],
        "choose one of auto": ["train", data, "--out", tmp_path / "m", "--detector", "magic"],
        "more than a model": ["train", data, "--out", tmp_path],
    }
    for cause, arguments in mistakes.items():
        assert cause in offkilter(*arguments, status=2).stderr


def without_torch(*arguments):
    program = "import sys; sys.modules['torch'] = None; from offkilter.cli.main import main; main()"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_only_training_needs_torch(model_folder, data, tmp_path):
    assert "anomaly opened" in without_torch("backtest", model_folder, data).stdout
    refused = without_torch("train", data, "--out", tmp_path / "model")
    assert refused.returncode == 2
    assert "offkilter[train]" in refused.stderr
