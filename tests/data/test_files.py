"""However a table is saved, it gives the clean file's readings or a message that names the mend."""

import bz2
import gzip
import json
import lzma
import zipfile
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from offkilter import InputError
from offkilter.data.files import read_files
from offkilter.data.frames import Layout, read_frame
from offkilter.formats.readings import encode_readings
from tests.support.tables import CLEAN, NAN, assert_clean, clean_frame, microseconds, with_times


@pytest.fixture
def read(tmp_path):
    def read(*contents, name="data.csv", sensors=None, **layout):
        paths = [tmp_path / f"[{index}] {name}" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_files(paths, Layout(**layout), sensors)

    return read


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\N{NO-BREAK SPACE}200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "BOM and CRLF": "\N{BYTE ORDER MARK}" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "capitals": CLEAN.upper().replace(",B,", ",b,"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "worded labels": CLEAN.replace(",0\n", ",Normal\n").replace(",1\n", ",Attack\n"),
    "day first": with_times("13/01/2026 12:00", "2/1/2026 0:30:01"),
    "month first": with_times("1/13/26 12:00:00 PM", "1/2/26 12:30:01 AM"),
    "dots": with_times("13.01.2026 12:00:00", "02.01.2026 00:30:01"),
    "month names": with_times("13-Jan-26 12:00", '"January 2, 2026 00:30:01.000"'),
    "offsets": with_times("2026-01-13T17:30:00+05:30", "2026-01-01 19:30:01 -0500"),
    "UTC": with_times("2026-01-13T12:00:00Z", "2026/01/02 00:30:01 UTC"),
    "epoch": with_times("1768305600", "1767313801000"),
    "digits": with_times("20260113120000", "20260102003001"),
    "unusual time name": CLEAN.replace("time", "Zeit (UTC)"),
    "date beside time": "date," + CLEAN.replace(" ", ","),
    "day beside hour": CLEAN.replace(" ", ",").replace("time", "Datum,Uhrzeit"),
}
MENTIONED = {
    "title": ("Pump report, January\n\n" + CLEAN, "above the header"),
    "padded title": ("Export,2026-02-01,,,,\nTime,12:00,,,,\n" + CLEAN, "above the header"),
    "units": (CLEAN.replace("label\n", "label\nUTC,,°C,l/s,,\n"), "1 row(s) with no time"),
    "total": (CLEAN + "Total,,143,2199.25,,\n", "1 row(s) with no time"),
    "empty rows": (CLEAN.replace("1\n", "1\n\n ,,\n"), "2 empty row(s)"),
    "Bad": (CLEAN.replace(",,", ",Bad,"), "'Bad'"),
    "#N/A": (CLEAN.replace(",,", ",#N/A,"), "'#N/A'"),
    "infinity": (CLEAN.replace(",,", ",inf,"), "'inf'"),
    "text column": (CLEAN.replace("\n", ",note\n"), "left out 'note'"),
    "second label": (CLEAN.replace("\n", ",1\n").replace("label,1", "label,anomaly"), "'anomaly'"),
    "pandas index": ("," + CLEAN.replace("\n2", "\n5,2"), "column 1, which has no name"),
}


@pytest.mark.parametrize("case", SAME)
def test_another_spelling_gives_the_clean_result(read, caplog, case):
    assert_clean(read(SAME[case]))
    assert not caplog.text


@pytest.mark.parametrize("case", MENTIONED)
def test_what_is_left_out_is_mentioned(read, caplog, case):
    content, mention = MENTIONED[case]
    assert_clean(read(content))
    assert mention in caplog.text


@pytest.mark.parametrize(
    ("content", "option", "value"),
    [
        (with_times("46035.5", "46024.020844907"), "time_format", "excel"),
        (with_times("12h00m00 13.01.26", "00h30m01 02.01.26"), "time_format", "%Hh%Mm%S %d.%m.%y"),
        (with_times("2026-01-13 13:00 CET", "2026-01-02 1:30:01 CET"), "time_zone", "Europe/Rome"),
        (CLEAN.encode("utf-16"), "encoding", "utf-16"),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(read, content, option, value):
    with pytest.raises(InputError, match="--" + option.replace("_", "-")):
        read(content)
    assert_clean(read(content, **{option: value}))


def test_day_or_month_first_is_never_guessed(read):
    content = "time,x\n01/02/2026 10:00,1\n01/03/2026 10:00,2\n"
    with pytest.raises(InputError, match=r"'01/02/2026'.*--date-order"):
        read(content)
    assert read(content, date_order="dmy").time[0] == microseconds("2026-02-01T10:00")[0]
    assert read(content, date_order="mdy").time[0] == microseconds("2026-01-02T10:00")[0]


def test_decimals_or_thousands_are_never_guessed(read):
    with pytest.raises(InputError, match=r"'1,234'.*--decimal"):
        read("x;y\n1,234;5\n")
    assert read("x;y\n1,234;5\n", decimal="comma").values[0, 0] == 1.234
    assert read("x;y\n1,234;5\n", decimal="point").values[0, 0] == 1234
    assert read("x;y\n1,234;5,5\n").values[0, 0] == 1.234
    assert read("x;y\n1.234;5,5\n").values[0, 0] == 1234
    assert read("x;y\n1.234;5\n").values[0, 0] == 1.234


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        ("", {}, "empty"),
        ("time,x\n", {}, "no rows"),
        ("2026-01-01,1.5\n2026-01-02,2.5\n", {}, "not a header"),
        ("time,x,y\n1,2,3\n2,2,5,3\n", {}, "line 3 has more cells"),
        ("time,x,x\n1,2,3\n", {}, "two columns are named 'x'"),
        ("time,x\n12:00:01,1\n", {}, "no date"),
        ("time,x\n1,high\n", {}, "no column holds numbers"),
        ("time,x,label\n1,2,pump\n", {}, "--ignore 'label'"),
        ("from,to,x\n2026-01-01,2026-01-02,1\n", {}, "--time-column"),
        ("time,x\n2026-03-29 02:30,1\n", {"time_zone": "Europe/Berlin"}, "skipped"),
        (CLEAN, {"time_zone": "Mars"}, "--time-zone 'Mars'"),
        (CLEAN, {"time_format": "%Q"}, "--time-format"),
        (CLEAN, {"encoding": "morse"}, "--encoding 'morse'"),
        (CLEAN, {"label_column": "fault"}, "--label-column 'fault' is not among"),
        (CLEAN, {"sensor_column": "asset"}, "--value-column"),
        (CLEAN, {"sensors": ["rpm"]}, "'rpm'.*none of them"),
        (CLEAN, {"name": "data.parquet"}, "damaged"),
        (CLEAN, {"name": "data.jsonl"}, "line 1 is not a JSON object"),
        (CLEAN, {"name": "data.xlsx"}, "save the sheet as CSV"),
        (gzip.compress(CLEAN.encode())[:-20], {"name": "data.csv.gz"}, "damaged"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_cause(read, content, arguments, cause):
    with pytest.raises(InputError, match=cause) as raised:
        read(content, **arguments)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("suffix", "library"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma), ("zst", zstandard)]
)
def test_compressed(read, suffix, library):
    assert_clean(read(library.compress(CLEAN.encode()), name=f"data.csv.{suffix}"))


def test_a_zip_archive_must_hold_one_file(tmp_path):
    path = tmp_path / "data.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert_clean(read_files([path], Layout()))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(InputError, match="just one file"):
        read_files([path], Layout())


def test_parquet_and_json_lines(read, tmp_path):
    clean_frame().write_parquet(tmp_path / "data.parquet")
    assert_clean(read_files([tmp_path / "data.parquet"], Layout()))
    assert_clean(read(clean_frame().write_ndjson(), name="data.jsonl"))


def test_reading_messages_saved_as_lines(read, caplog):
    lines = [value for _, value in encode_readings(read(CLEAN))]
    lines = [line.replace(b"null", b"NaN") for line in lines] + [b'{"asset": "cut o']
    assert_clean(read(b"\n".join(lines), name="topic.jsonl"), labels=None)
    assert "the first at line 4" in caplog.text


@pytest.mark.parametrize("index", [["time", "asset", "label"], ["time", "asset"]])
def test_a_long_table_whose_label_is_a_column_or_a_tag(read, index):
    cells = clean_frame().with_columns(pl.exclude(index).cast(pl.String))
    long = cells.unpivot(index=index, variable_name="Tag").drop_nulls()
    assert_clean(read(long.write_csv()))


def test_a_long_table_with_qualities_and_repeats(read, caplog):
    rows = ["ts,point,v,quality", "1,ns=2;s=A,1,Good", "2,ns=2;s=A,2,Bad", "2,B,3,Good", "2,B,4,"]
    readings = read("\n".join(rows), sensor_column="point", value_column="v")
    assert readings.sensors == ["ns=2;s=A", "B"]
    np.testing.assert_array_equal(readings.values, [[1, NAN], [np.inf, 4]])
    assert "bad quality" in caplog.text
    assert "gave way" in caplog.text


def test_a_rare_spelling_of_a_tag_is_that_tag(read, caplog):
    rows = [
        f"{time},{tag},1" for time in range(20) for tag in ("P", "p", "temp" if time else "TEMP")
    ]
    readings = read("\n".join(["ts,tag,value", *rows]))
    assert (readings.sensors, readings.values.sum()) == (["P", "p", "temp"], 60)
    assert "'TEMP' as 'temp'" in caplog.text
    assert "are read as different tags" in caplog.text


def test_a_sensor_is_not_taken_for_a_tag_or_a_date(read):
    readings = read("signal,value,count,firmware\n0.5,1,20260101,1.2.3\n-70,2,20260102,1.2.3\n")
    assert readings.sensors == ["signal", "value", "count"]
    assert readings.time.tolist() == [0, 1_000_000]


def test_files_that_split_the_rows_or_the_sensors(read):
    frame = clean_frame()
    later = frame[2:].rename(str.upper)[:, ::-1].write_csv(separator=";")
    assert_clean(read(frame[:2].write_csv(), later))
    assert_clean(read(frame.drop("running").write_csv(), frame[:, [0, 1, 4]].write_csv()))


def test_sensors_match_the_models_by_name(read, caplog):
    readings = read(CLEAN, sensors=["FLOW", "rpm", "temp"], ignore=["tmep"])
    assert readings.sensors == ["FLOW", "rpm", "temp"]
    np.testing.assert_array_equal(readings.values[0], [1200.25, NAN, 71.5])
    for mention in ("sensor(s) 'rpm'", "'running', which the model", "--ignore names 'tmep'"):
        assert mention in caplog.text


def test_without_a_time_each_assets_rows_are_a_second_apart(read):
    assert read("device,x\na,1\nb,2\na,3\n").time.tolist() == [0, 0, 1_000_000]
    readings = read("0,1\n1,2\n", "0,1\n3,4\n")
    assert (readings.assets, readings.time.tolist()) == (["default"], [0, 1_000_000])


@pytest.mark.parametrize("minutes", [10, 60])
@pytest.mark.parametrize("direction", [1, -1])
def test_the_repeated_autumn_hour(read, minutes, direction):
    start = datetime(2026, 10, 24, 22, tzinfo=UTC)
    times = [start + timedelta(minutes=m) for m in range(0, 300, minutes)][::direction]
    local = [time.astimezone(ZoneInfo("Europe/Berlin")) for time in times]
    content = "time,asset,x\n" + "".join(f"{t:%F %T},{a},1\n" for t in local for a in "ab")
    found = read(content, time_zone="Europe/Berlin").time / 1e6
    assert found.tolist() == [time.timestamp() for time in times for _ in "ab"]
    if minutes == 10:
        with pytest.raises(InputError, match="--time-zone"):
            read(content)
        with pytest.raises(InputError, match="came twice"):
            read("\n".join(sorted(content.split("\n"), reverse=True)), time_zone="Europe/Berlin")


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_pandas_with_a_datetime_index(zone):
    frame = pd.DataFrame(clean_frame().to_dict(as_series=False)).set_index("time")
    frame = frame.rename_axis(None).astype({"asset": "category", "flow": "Float64"})
    if zone:
        frame = frame.tz_localize("UTC").tz_convert(zone)
    assert_clean(read_frame(frame, Layout()))
    frame = frame.set_index(["asset", pd.RangeIndex(3, name="id")], append=True)
    assert_clean(read_frame(frame, Layout()))


NAMES = ["^x.*$", "*", "Flow, l/s", 'Pipe 5"', "温度", "a;b", "101", "values", "index", "row"]


@settings(max_examples=100)
@given(
    names=st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True),
    seed=st.integers(0, 1000),
    separator=st.sampled_from(",;\t|"),
    decimal_comma=st.booleans(),
    pattern=st.sampled_from(["%FT%T%.fZ", "%d/%m/%Y %T%.f", "%m/%d/%y %I:%M:%S%.f %p"]),
    title=st.sampled_from(["", "Plant 7; north, 2026\n\n"]),
    shape=st.sampled_from(["wide", "long", "json"]),
)
def test_any_table_comes_back_as_it_was_written(
    tmp_path_factory, names, seed, separator, decimal_comma, pattern, title, shape
):
    rng = np.random.default_rng(seed)
    rows = rng.integers(2, 30)
    values = rng.normal(0, 10.0 ** rng.integers(-8, 9), (rows, len(names)))
    values[1:][rng.random(values[1:].shape) < 0.2] = NAN
    time = microseconds("2026-01-20")[0] + rng.permutation(rows) * 3_333_333_000
    assets = rng.choice(["007", "1e3", "Süd, 2"], rows).tolist()
    spelled = pl.Series(time).cast(pl.Datetime("us")).dt.strftime(pattern)
    keys = [{"time": t, "asset": a} for t, a in zip(spelled, assets, strict=True)]
    cells = [dict(zip(names, row, strict=True)) for row in values.tolist()]
    pairs = list(zip(keys, cells, strict=True))
    if shape == "json":
        text = "\n".join(json.dumps({**key, "values": row}) for key, row in pairs)
    else:
        wide = [key | row for key, row in pairs]
        long = [key | {"sensor": n, "value": v} for key, row in pairs for n, v in row.items()]
        table = pd.DataFrame(long if shape == "long" else wide)
        mark = "," if decimal_comma else "."
        text = title + table.to_csv(sep=separator, decimal=mark, index=False)
    path = tmp_path_factory.getbasetemp() / "table"
    path.write_text(text, encoding="utf-8")

    readings = read_files([path], Layout())
    assert readings.sensors == names
    assert [readings.assets[index] for index in readings.asset] == assets
    np.testing.assert_array_equal(readings.time, time)
    np.testing.assert_array_equal(readings.values, values)
