"""The one mapping from a record to assets, sensors, times and values."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from offkilter.data.columns import EPOCH, MICROSECOND, Array, epoch_to_microseconds
from offkilter.data.samples import BAD, Consumed, Decoded
from offkilter.errors import InputError
from offkilter.formats.paths import Path, Scopes, Source, items_at
from offkilter.formats.quality import quality_rule
from offkilter.formats.readings import LONGEST_NAME, check_width, is_possible, to_microseconds
from offkilter.formats.records import RecordParser
from offkilter.formats.shape import Shape
from offkilter.formats.values import as_name, as_samples, as_stamp, as_text, brief

_MICROSECONDS_IN = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_TAGS_CACHED = 2**17

Row = tuple[int, str, Any, Sequence[str], Sequence[Any]]  # record, asset, time, sensors, values


class Mapping:
    """A `Decoder` for any shape."""

    def __init__(self, shape: Shape, sensors: Sequence[str] | None) -> None:
        shape = shape.resolved()
        self._asset = _path("--asset-field", shape.asset_field)
        self._sensor = _path("--sensor-field", shape.sensor_field)
        self._time = _path("--time-field", shape.time_field)
        self._quality = _path("--quality-field", shape.quality_field)
        self._value = Path("--value-field", shape.value_field or ".")
        self._skips = [(Path("--skip", at), texts) for at, texts in _skips(shape.skip).items()]
        paths = self._asset, self._sensor, self._time, self._quality, *dict(self._skips)
        routes = [route for path in paths if path for route in path.routes]
        sources = {route[0] for route in routes if route}
        _check(shape, sources, self._value)

        self._parser = RecordParser(shape, sources)
        self._walk = items_at(shape.each or "", self._skipped)
        self._nested = bool(shape.each)
        self._is_good = quality_rule(shape.good_quality)
        self._cut = _cutter(shape.tag_pattern) if shape.tag_pattern else None
        self._unit = _MICROSECONDS_IN.get(shape.time_unit or "")
        self._wanted = None if sensors is None else frozenset(sensors)
        # A field that says something else is no sensor, though it may lie among them.
        self._reserved = {
            ".".join(map(str, route[len(start) :]))
            for route in routes
            for start in self._value.routes
            if route[: len(start)] == start
        }

    def __call__(self, records: Sequence[Consumed]) -> Decoded:
        rows: list[Row] = []
        refused: dict[int, str] = {}
        with self._parser.batch():
            for index, record in enumerate(records):
                before = len(rows)
                try:
                    self._read_record(index, record, rows)
                except ValueError as error:
                    del rows[before:]
                    refused[index] = str(error)

        time = to_microseconds([row[2] for row in rows], self._from_epoch)
        if not (timely := is_possible(time)).all():
            for place in np.flatnonzero(~timely):
                refused[rows[place][0]] = f"{rows[place][2]} is not a possible time"
            time = time[np.array([row[0] not in refused for row in rows])]
            rows = [row for row in rows if row[0] not in refused]
        source, assets, _, sensors, values = zip(*rows, strict=True) if rows else [()] * 5
        samples = as_samples(
            assets,
            time.astype(np.int64),
            np.fromiter(map(len, sensors), np.int64, len(rows)),
            chain.from_iterable(sensors),
            chain.from_iterable(values),
        )
        return Decoded(samples, np.array(source, np.int64), refused)

    def _read_record(self, index: int, record: Consumed, rows: list[Row]) -> None:
        whole = self._parser.scopes(record)
        wanted, cut = self._wanted, self._cut
        unfitting, any_fits = None, False
        for scopes in self._walk(whole) if self._nested or type(whole[0]) is list else (whole,):
            if self._skips and self._skipped(scopes):
                continue
            tags = self._tags(scopes)
            if cut is None:
                if wanted is not None and not wanted.issuperset(tags):
                    tags = {tag: value for tag, value in tags.items() if tag in wanted}
                if tags:
                    asset, stamp, good = self._context(scopes, record)
                    values = [*tags.values()] if good else [BAD] * len(tags)
                    rows.append((index, asset, stamp, [*tags], values))
                continue
            for tag, value in tags.items():
                if (parts := cut(as_name(tag, "a tag"))) is None:
                    unfitting = tag
                    continue
                any_fits = True
                if wanted is None or parts[1] in wanted:
                    asset, stamp, good = self._context(scopes, record)
                    rows.append(
                        (index, asset or parts[0], stamp, parts[1:], [value if good else BAD])
                    )
        if unfitting and not any_fits:
            raise ValueError(f"the tag {brief(unfitting)} does not fit --tag-pattern")

    def _tags(self, scopes: Scopes) -> dict[str, Any]:
        value = self._value.find(scopes[:1])
        if self._sensor:
            return {_name_at(self._sensor, scopes, "sensor"): value}
        if type(value) is not dict:
            raise ValueError(
                f"{self._value.label} must be an object of sensors, not {brief(value)}: "
                "for one tag in a message, give --sensor-field"
            )
        if dict in map(type, value.values()):
            value = dict(_flatten(value, ""))
        if not self._reserved.isdisjoint(value):
            value = {name: v for name, v in value.items() if name not in self._reserved}
        check_width(len(value))
        return value

    def _context(self, scopes: Scopes, record: Consumed) -> tuple[str, Any, bool]:
        """The asset unless the tag names it, the time, and whether the quality is good."""
        asset = _name_at(self._asset, scopes, "asset") if self._asset else ""
        if self._time and (found := self._time.find(scopes)) is not None:
            stamp = as_stamp(found)
        elif 0 <= record.timestamp < 10**14:
            stamp = EPOCH + record.timestamp * 1000 * MICROSECOND
        else:
            raise ValueError("neither the message nor its record has a time")
        quality = self._quality.find(scopes) if self._quality else None
        return asset, stamp, quality is None or self._is_good(quality)

    def _skipped(self, scopes: Scopes) -> bool:
        return any(as_text(path.find(scopes)) in texts for path, texts in self._skips)

    def _from_epoch(self, numbers: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.rint(numbers * self._unit) if self._unit else epoch_to_microseconds(numbers)


def _path(option: str, text: str | None) -> Path | None:
    return Path(option, text) if text else None


def _check(shape: Shape, sources: set[Source | str], value: Path) -> None:
    parts = shape.tag_parts
    if shape.tag_pattern and (not parts or parts - {"asset", "sensor"}):
        raise InputError(
            "--tag-pattern must have a group (?P<asset>...), (?P<sensor>...) or both, and no other"
        )
    if not shape.asset_field and "asset" not in parts:
        raise InputError("nothing names the asset: give --asset-field, which may be =NAME")
    if shape.good_quality and shape.quality_field is None:
        raise InputError("--good-quality needs --quality-field")
    if Source.NAME in sources and "*" not in (shape.each or ""):
        raise InputError("@name is the name of a member that --each reaches by `*`: give that")
    if any(isinstance(step, Source) for route in value.routes for step in route):
        raise InputError("--value-field must lie in the message, or in the item that --each names")


def _skips(rules: Sequence[str]) -> dict[str, set[str]]:
    texts: dict[str, set[str]] = {}
    for rule in rules:
        at, equals, text = rule.partition("=")
        if not equals:
            raise InputError(f"--skip {rule!r} must be PATH=TEXT, such as type=heartbeat")
        texts.setdefault(at, set()).add(text)
    return texts


def _cutter(pattern: str) -> Callable[[str], tuple[str, str] | None]:
    match = re.compile(pattern).fullmatch

    @lru_cache(_TAGS_CACHED)
    def cut(tag: str) -> tuple[str, str] | None:
        """The asset, if the pattern has one, and the sensor."""
        if not (found := match(tag)) or not all((parts := found.groupdict()).values()):
            return None
        return parts.get("asset", ""), parts.get("sensor", tag)

    return cut


def _name_at(path: Path, scopes: Scopes, role: str) -> str:
    if (found := path.find(scopes)) is None:
        raise ValueError(f"the record has no {role} at {path.label}")
    return as_name(found, path.label)


def _flatten(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if type(value) is not dict:
            yield prefix + name, value
        elif len(prefix + name) < LONGEST_NAME:
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            raise ValueError(f"a sensor's name is longer than {LONGEST_NAME} characters")
