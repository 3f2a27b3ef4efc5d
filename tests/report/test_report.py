"""What `backtest` writes and prints."""

import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from offkilter.model.grading import grade
from offkilter.report.page import render_report
from offkilter.report.plots import HEIGHT, SLICES, WIDTH, Period, score_plot, sensor_plot
from offkilter.report.scores import write_scores
from tests.support.backtests import made_up_backtest, opening
from tests.support.browser import MARKUP, OVERFLOW, chromium
from tests.support.command import offkilter
from tests.support.plant import add, pump


def points(plot, line):
    path = re.search(rf'class="line {line}" d="([^"]*)"', plot)[1]
    return np.array(re.findall(r"(\d+) (\d+)", path), int), path.count("M")


def test_backtest_writes_its_files_and_prints_the_grade(model_folder, tmp_path):
    frame = add(pump(600, asset="007"), "temp", 35, 300, 340)
    frame = frame.with_columns(Fault=pl.int_range(600).is_between(300, 339)).reverse()
    frame.write_csv(tmp_path / "data.csv", separator=";", decimal_comma=True)
    outputs = {"--scores": "s.csv", "--events": "e.jsonl", "--report": "r.html"}
    options = [part for option, name in outputs.items() for part in (option, tmp_path / name)]
    done = offkilter(
        "backtest", model_folder, tmp_path / "data.csv", "--label-column", "fault", *options
    )

    assert re.search(r"faults caught +1 of 1\n.*\n +false incidents +0", done.stdout)
    scores = pl.read_csv(tmp_path / "s.csv", try_parse_dates=True)
    assert scores["time"].dt.epoch().equals(frame["time"].dt.epoch())
    assert json.loads((tmp_path / "e.jsonl").read_text().splitlines()[0])["subject"] == "007"
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<dd>1 of 1</dd>" in page
    assert all(f"<figcaption>{name}<" in page for name in ("temp", "flow", "power", "vibration"))
    assert not re.search(r"https?:|<script|src=", page)


@pytest.mark.parametrize("name", ["absent/report.html", "data.csv", "."])
def test_a_bad_output_path_is_refused_before_the_work(tmp_path, name):
    data = tmp_path / "data.csv"
    data.write_text("kept")
    outputs = ["--events", tmp_path / "events.jsonl", "--report", tmp_path / name]
    done = offkilter("backtest", "no-such-model", data, *outputs, status=2)
    assert done.stderr.startswith("offkilter: --report")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_asset_names_do_not_become_spreadsheet_formulas(tmp_path):
    scores = pl.DataFrame({"asset": ["=1+1", "@x", "-A1", "-7", "pump"]})
    write_scores(scores, tmp_path / "s.csv")
    write_scores(scores, tmp_path / "s.parquet")
    assert (tmp_path / "s.csv").read_text().split()[1:] == ["'=1+1", "'@x", "'-A1", "-7", "pump"]
    assert pl.read_parquet(tmp_path / "s.parquet").equals(scores)


@pytest.mark.parametrize("label", [False, True])
@pytest.mark.parametrize("rows", [1, 200])
def test_no_anomalies_or_only_anomalies_give_undefined_figures(model, label, rows):
    result = model.backtest(pump(rows).with_columns(label=label))
    page = render_report(result, model.trained, ["data.csv"], grade(result), True)
    assert '<dt>ROC-AUC</dt><dd class="undefined">undefined' in page
    assert not re.search(r"\bnan\b|\binf\b", page)


def test_a_long_line_keeps_its_peaks_and_its_gaps():
    time = np.arange(1_000_000)
    values = np.random.default_rng(0).normal(size=len(time))
    values[250_000], values[750_000], values[400_000:500_000] = 50, -50, np.nan
    drawn, pieces = points(sensor_plot(Period(0, len(time)), time, values, values), "actual")
    assert len(drawn) <= 2 * SLICES + 2
    assert drawn[drawn[:, 1].argmin(), 0] == WIDTH / 4
    assert drawn[drawn[:, 1].argmax(), 0] == WIDTH * 3 / 4
    assert pieces == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wild", [1e200, -1.7e308])
def test_a_wild_value_does_not_flatten_the_others(wild):
    time, period = np.arange(200), Period(0, 200)
    values = np.sin(time / 5)
    values[50] = wild
    plot = sensor_plot(period, time, values, np.sin(time / 5))
    assert "off the scale" in plot
    assert np.ptp(points(plot, "expected")[0][:, 1]) > HEIGHT / 2
    assert points(score_plot(period, time, np.abs(values)), "score")[0][:, 1].argmin() == 50


def test_a_large_fleet_gives_a_small_page_that_shows_the_worst(model):
    rng = np.random.default_rng(0)
    assets, values = [f"a{index}" for index in range(300)], rng.normal(size=(30_000, 100))
    events = [opening(second, "a299", sensor="s77") for second in range(50, 350)]
    result = made_up_backtest(rng.random(len(values)), None, events, assets, values)
    trained = replace(model.trained, stats=model.trained.stats._replace(scale=np.ones(100)))
    page = render_report(result, trained, ["data.csv"], None, True)

    assert len(page) < 1_000_000
    first = page.split('<section id="asset-0">')[1].split("</section>")[0]
    assert "Asset a299" in first
    assert re.findall("<figcaption>(.*?)<", first)[1] == "s77"
    for omission in ("6 of 100 sensors", "Of 300, 200 are listed and 20", "scores, of 300"):
        assert omission in page


def test_a_browser_draws_the_page_on_a_phone_and_shows_names_as_text(model):
    sensors = [MARKUP, *model.trained.sensors[1:]]
    findings = {"neighbours": {MARKUP: [{"name": "flow", "weight": 0.7}], "flow": []}}
    model = replace(
        model, trained=replace(model.trained, sensors=sensors, training={"findings": findings})
    )
    result = model.backtest(add(pump(600, asset=MARKUP), "temp", 35, 300).rename({"temp": MARKUP}))
    report = render_report(result, model.trained, [MARKUP], grade(result), True)

    with chromium() as browser:
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.set_content(report)
        assert (page.locator("#injected").count(), page.evaluate(OVERFLOW)) == (0, 0)
        headings = page.locator("h2, figcaption, .node title").all_text_contents()
        lines = [line.bounding_box()["width"] for line in page.locator("#asset-0 .line").all()]
        arrow = page.locator(".arrow").evaluate("arrow => arrow.getTotalLength()")

    assert f"Asset {MARKUP}" in headings
    assert headings.count(MARKUP) == 3  # the close-up, the full plot and the graph
    assert len(lines) == 2 + 2 * len(sensors)
    assert min(lines) > 200
    assert arrow > 100
