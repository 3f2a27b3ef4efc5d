"""What `inspect` prints."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from offkilter.data.columns import format_time
from offkilter.data.layout import listed
from offkilter.data.samples import Decoded
from offkilter.data.survey import Survey
from offkilter.kafka.sample import Sampled

_UNITS = ("d", 86_400e6), ("h", 3_600e6), ("min", 60e6), ("s", 1e6), ("ms", 1e3), ("us", 1)
_PARTICULARS = re.compile(r"'[^']*'|\{.*\}|[0-9]+")  # in which reasons of one kind differ


def survey_lines(survey: Survey, most: int) -> Iterator[str]:
    """Tables of at most `most` rows, with those that need a look first."""
    assets, sensors = survey
    first, last = (
        format_time(time) for time in assets.select(pl.min("first"), pl.max("last")).row(0)
    )
    yield f"{_many(len(assets), 'asset')}, {_many(len(sensors), 'sensor')}, {first} to {last}"
    if gaps := assets["gaps"].sum():
        yield f"{_many(int(gaps), 'gap')} in {_many(int((assets['gaps'] > 0).sum()), 'asset')}"
    no_number = pl.col("values") == pl.col("bad")
    for finding, rule in {
        "Never a number": no_number,
        "Constant": (pl.col("constant_in") == pl.col("assets")) & ~no_number,
    }.items():
        if names := sensors.filter(rule)["name"].sort().to_list():
            yield f"{finding}: {listed(names, most)}"

    odd = no_number | (pl.col("bad") > 0) | (pl.col("constant_in") > 0)
    yield from _table(assets.sort(pl.col("gaps") == 0, "name"), most, _asset_row)
    yield from _table(sensors.sort(~odd, "name"), most, _sensor_row)


def _asset_row(asset: dict[str, Any]) -> dict[str, str]:
    return {
        "asset": _as_text(asset["name"]),
        "sensors": f"{asset['sensors']:,}",
        "times": f"{asset['times']:,}",
        "every": _span(asset["step"]),
        "over": _span(asset["last"] - asset["first"]),
        "gaps": f"{asset['gaps']:,}",
        "longest gap": (
            f"{_span(asset['longest'])} from {format_time(asset['longest_from'])}"
            if asset["gaps"]
            else "-"
        ),
    }


def _sensor_row(sensor: dict[str, Any]) -> dict[str, str]:
    return {
        "sensor": _as_text(sensor["name"]),
        "assets": f"{sensor['assets']:,}",
        "values": f"{sensor['values']:,}",
        "every": _span(sensor["step"]),
        "bad": f"{sensor['bad']:,}",
        "lowest": "-" if sensor["low"] is None else f"{sensor['low']:g}",
        "highest": "-" if sensor["high"] is None else f"{sensor['high']:g}",
        "constant in": _many(sensor["constant_in"], "asset") if sensor["constant_in"] else "-",
    }


def record_lines(records: Sequence[Sampled], decoded: Decoded, keyed: bool) -> Iterator[str]:
    """How the records were read. With `keyed`, the worker would trust their keys."""
    samples, source, refused = decoded
    read = len(np.unique(source))
    yield (
        f"{_many(len(records), 'record')}: {read:,} read, {len(refused):,} refused, "
        f"{len(records) - read - len(refused):,} with no values"
    )
    if not read:
        return
    names = [name.encode() for name in samples.assets]
    pairs = zip(source.tolist(), samples.asset.tolist(), strict=True)
    others = len({index for index, asset in pairs if records[index].key != names[asset]})
    if others:
        mend = "needs it to be, or --format json to re-key" if keyed else "will re-key them"
        yield f"The key is not the asset in {_many(others, 'record')}: the worker {mend}"
    else:
        spare = "" if keyed else ", so --asset-field @key would spare the worker from re-keying"
        yield f"Every key is the asset{spare}"
    stamps = np.array([record.timestamp for record in records])
    if stamped := np.count_nonzero(stamps[source] * 1000 == samples.time):
        yield f"The time is Kafka's timestamp in {stamped:,} of {_many(len(samples), 'sample')}"


def refusal_lines(records: Sequence[Sampled], refused: dict[int, str], most: int) -> Iterator[str]:
    """Each kind of reason, the commonest first, with the first record that it fits."""
    kinds = defaultdict(list)
    for index, reason in sorted(refused.items()):
        kinds[_PARTICULARS.sub("", reason)].append(index)
    for indices in sorted(kinds.values(), key=len, reverse=True)[:most]:
        first = records[indices[0]]
        yield ""
        yield f"{len(indices):,} refused: {_as_text(refused[indices[0]], 300)}"
        start = repr((first.value or b"")[:200])[2:-1]
        yield f"  partition {first.partition} offset {first.offset}: {start}"
    if len(kinds) > most:
        yield f"and {_many(len(kinds) - most, 'other reason')}"


def _table(
    table: pl.DataFrame, most: int, cells_of: Callable[[dict[str, Any]], dict[str, str]]
) -> Iterator[str]:
    rows = [cells_of(row) for row in table.head(most).iter_rows(named=True)]
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    name_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    yield ""
    for name, *cells in lines:
        yield "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)])
    if len(table) > most:
        yield f"and {len(table) - most:,} more: see --show"


def _as_text(text: str, most: int = 80) -> str:
    """Producers choose the names, and must not be able to send escape codes to a terminal."""
    text = text if len(text) <= most else f"{text[: most - 3]}..."
    return text if text.isprintable() else repr(text)


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _span(microseconds: float | None) -> str:
    if not microseconds:
        return "-"
    unit, size = next((unit, size) for unit, size in _UNITS if microseconds >= size)
    return f"{round(microseconds / size, 1):g} {unit}"
