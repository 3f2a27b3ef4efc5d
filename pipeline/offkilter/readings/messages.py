"""The reading message: Kafka values to columns, and back."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from offkilter.readings.columns import (
    EARLIEST,
    EPOCH,
    LATEST,
    MICROSECOND,
    Array,
    Readings,
    epoch_to_microseconds,
    spell_time,
)

MOST_BYTES = 1_000_000
MOST_NESTING = 64
MOST_SENSORS = 10_000

_NARROW_BYTES = len(b'"":0,') * MOST_SENSORS  # too few for too many sensors
_ONE_OPENER = bytes.maketrans(b"[", b"{")
_NEITHER_OPENER_NOR_NUL = bytes(set(range(256)) - set(b"[{\0"))

Value = float | bool | None


class Reading(msgspec.Struct, gc=False):
    """The values of one asset's sensors at one time. Key the record by asset."""

    asset: Annotated[str, msgspec.Meta(min_length=1, max_length=256)]
    ts: Annotated[
        float | datetime,
        msgspec.Meta(description="RFC 3339 (UTC if it has no zone), or epoch s, ms, us or ns"),
    ]
    values: dict[str, Value]


class _AnySensors(msgspec.Struct):
    values: dict[str, Any]


class Decoded(NamedTuple):
    readings: Readings
    source: Array  # for each reading, the index of its message
    refused: dict[int, str]  # the reason, by index of message


class ReadingDecoder:
    """Decodes messages straight into a model's sensor order. Unknown sensors are skipped."""

    def __init__(self, sensors: Sequence[str]) -> None:
        self._sensors = sensors
        self._type = _reading_type(sensors, exact=False)
        self._decode = msgspec.json.Decoder(self._type, strict=False).decode
        exact = _reading_type(sensors, exact=True)
        self._decode_exact = msgspec.json.Decoder(exact, strict=False).decode

    def __call__(self, messages: Sequence[bytes | None]) -> Decoded:
        parsed, refused = self._parse(messages)
        source = np.delete(np.arange(len(messages)), list(refused))
        time = _microseconds([reading.ts for reading in parsed])
        timely = (time > EARLIEST) & (time < LATEST)
        if not timely.all():
            refused |= dict.fromkeys(source[~timely].tolist(), "`ts` is not a possible time")
            parsed = [parsed[index] for index in np.flatnonzero(timely)]
            source, time = source[timely], time[timely]

        assets: dict[str, int] = {}
        asset = [assets.setdefault(reading.asset, len(assets)) for reading in parsed]
        rows = map(msgspec.structs.astuple, [reading.values for reading in parsed])
        shape = len(parsed), len(self._sensors)
        values = np.fromiter(chain.from_iterable(rows), np.float64, math.prod(shape))
        readings = Readings(
            self._sensors,
            list(assets),
            np.array(asset, np.int64),
            time.astype(np.int64),
            values.reshape(shape),
        )
        return Decoded(readings, source, refused)

    def _parse(self, messages: Sequence[Any]) -> tuple[list[Any], dict[int, str]]:
        parsed: list[Any] = []
        with suppress(ValueError, TypeError):  # the loop below takes over at the first bad one
            if (longest := max(map(len, messages))) <= MOST_BYTES:
                with suppress(ValueError):  # with no unknown field, none is deep or wide
                    parsed.extend(map(self._decode_exact, messages))
                rest = messages[len(parsed) :]
                if longest <= _NARROW_BYTES and not _may_be_deep(rest):
                    parsed.extend(map(self._decode, rest))
        refused: dict[int, str] = {}
        for index in range(len(parsed), len(messages)):
            try:
                parsed.append(self._parse_any(messages[index]))
            except ValueError as error:
                refused[index] = str(error)
        return parsed, refused

    def _parse_any(self, message: bytes | None) -> Any:
        if message is None:
            raise ValueError("the record is a tombstone: it has no value")
        if len(message) > MOST_BYTES:
            raise ValueError(f"the message has {len(message)} bytes; the limit is {MOST_BYTES}")
        if _may_be_deep([message]):
            _check_nesting(message)
        if len(message) > _NARROW_BYTES:
            _check_width(message)
        try:
            return self._decode(message)
        except ValueError as error:
            try:
                # Python producers write a bare NaN, which strict JSON forbids.
                reading: Any = msgspec.convert(_lenient_json(message), self._type, strict=False)
                reading.asset.encode()
            except ValueError:
                raise error from None
            return reading


def _reading_type(sensors: Sequence[str], *, exact: bool) -> Any:
    names = {f"sensor_{index}": sensor for index, sensor in enumerate(sensors)}
    fields: list[Any] = [(field, Value, math.nan) for field in names]
    values = msgspec.defstruct(
        "Values", fields, rename=names, gc=False, forbid_unknown_fields=exact
    )
    return msgspec.defstruct(
        "Reading", [("values", values)], bases=(Reading,), forbid_unknown_fields=exact
    )


def _lenient_json(message: bytes) -> Any:
    return json.loads(message.decode("utf-8-sig"), parse_int=float)


def _may_be_deep(messages: Sequence[bytes]) -> bool:
    """Whether any has enough brackets. NUL parts them, since no JSON holds one."""
    openers = b"\0".join(messages).translate(_ONE_OPENER, _NEITHER_OPENER_NOR_NUL)
    return b"{" * (MOST_NESTING + 1) in openers


def _check_nesting(message: bytes) -> None:
    outside_strings = b"".join(re.sub(rb"(?s)\\.", b"", message).split(b'"')[::2])
    codes = np.frombuffer(outside_strings, np.uint8)
    steps = np.isin(codes, list(b"[{")).astype(np.int32) - np.isin(codes, list(b"]}"))
    if (depth := steps.cumsum().max(initial=0)) > MOST_NESTING:
        raise ValueError(f"the message is nested {depth} deep; the limit is {MOST_NESTING}")


def _check_width(message: bytes) -> None:
    if message.count(b":") > MOST_SENSORS:
        count = len(msgspec.convert(_lenient_json(message), _AnySensors).values)
        if count > MOST_SENSORS:
            raise ValueError(f"the reading has {count} sensors; the limit is {MOST_SENSORS}")


def _microseconds(stamps: list[Any]) -> Array:
    try:
        return epoch_to_microseconds(np.array(stamps, np.float64))
    except TypeError:  # some are datetimes
        spelled = np.array([isinstance(stamp, datetime) for stamp in stamps])
        numbers = np.array(
            [
                (stamp.replace(tzinfo=stamp.tzinfo or UTC) - EPOCH) / MICROSECOND
                if isinstance(stamp, datetime)
                else stamp
                for stamp in stamps
            ]
        )
        return np.where(spelled, numbers, epoch_to_microseconds(numbers))


def encode_readings(readings: Readings) -> Iterator[tuple[bytes, bytes]]:
    """Each row as a record's key and value. A missing value is sent as null."""
    for asset, time, values in zip(readings.asset, readings.time, readings.values, strict=True):
        name = readings.assets[asset]
        message = {
            "asset": name,
            "ts": spell_time(int(time)),
            "values": dict(zip(readings.sensors, values.tolist(), strict=True)),
        }
        yield name.encode(), msgspec.json.encode(message)
