"""The reading message: Kafka values to columns, and back."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, count, pairwise
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from offkilter.data.columns import (
    EARLIEST,
    EPOCH,
    LATEST,
    MICROSECOND,
    Array,
    Readings,
    epoch_to_microseconds,
    format_time,
)
from offkilter.data.samples import BAD, Samples

MAX_BYTES = 1_000_000
MAX_NESTING = 64
MAX_SENSORS = 10_000
LONGEST_NAME = 256

_AT_ONCE = 600  # messages, whose parsed objects then stay in the processor's cache
_NARROW_BYTES = len(b'"":0,') * MAX_SENSORS  # too few for too many sensors
_ONE_OPENER = bytes.maketrans(b"[", b"{")
_NEITHER_OPENER_NOR_NUL = bytes(set(range(256)) - set(b"[{\0"))
_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
_BAD_WORD = "bad"
_ABSENT = math.copysign(math.nan, -1)  # its sign tells it from the NaN of a null

_strict_json = msgspec.json.Decoder().decode

Value = float | bool | None


class Reading(msgspec.Struct, gc=False):
    """The values of one asset's sensors at one time. Key the record by asset."""

    asset: Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_NAME)]
    ts: Annotated[
        float | datetime,
        msgspec.Meta(description="RFC 3339 (UTC if it has no zone), or epoch s, ms, us or ns"),
    ]
    values: Annotated[
        dict[str, Value | Literal["bad"]],
        msgspec.Meta(description='null is a value not sent, and "bad" one of bad quality'),
    ]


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
        self._parse = ReadingParser(sensors)

    def __call__(self, messages: Sequence[bytes | None]) -> Decoded:
        names: list[str] = []
        refused: dict[int, str] = {}
        parts, width = [], len(self._sensors)
        for start in range(0, max(len(messages), 1), _AT_ONCE):
            parsed, time, source, reasons = self._parse(messages[start : start + _AT_ONCE])
            names += [reading.asset for reading in parsed]
            rows = map(msgspec.structs.astuple, [reading.values for reading in parsed])
            values = np.fromiter(chain.from_iterable(rows), np.float64, len(parsed) * width)
            parts.append((time, source + start, values))
            refused |= {index + start: reason for index, reason in reasons.items()}
        time, source, values = map(np.concatenate, zip(*parts, strict=True))
        values[values == -np.inf] = BAD
        readings = Readings(self._sensors, *numbered(names), time, values.reshape(-1, width))
        return Decoded(readings, source, refused)


class ReadingParser:
    """Messages to structs, whose `values` has a field for each sensor, or with None is a dict."""

    def __init__(self, sensors: Sequence[str] | None) -> None:
        self._type = _reading_type(sensors, exact=False)
        self._decode = msgspec.json.Decoder(self._type, strict=False).decode
        exact = _reading_type(sensors or (), exact=True)
        self._decode_exact = msgspec.json.Decoder(exact, strict=False).decode
        self._named = sensors is not None

    def __call__(
        self, messages: Sequence[bytes | None]
    ) -> tuple[list[Any], Array, Array, dict[int, str]]:
        """The readings, their times, the index of each one's message, and the refusals."""
        parsed, refused = self._parse(messages)
        source = np.delete(np.arange(len(messages)), list(refused))
        time = to_microseconds([reading.ts for reading in parsed])
        timely = is_possible(time)
        if not timely.all():
            refused |= dict.fromkeys(source[~timely].tolist(), "`ts` is not a possible time")
            parsed = [parsed[index] for index in np.flatnonzero(timely)]
            source, time = source[timely], time[timely]
        return parsed, time.astype(np.int64), source, refused

    def _parse(self, messages: Sequence[Any]) -> tuple[list[Any], dict[int, str]]:
        parsed: list[Any] = []
        with suppress(ValueError, TypeError):  # the loop below takes over at the first bad one
            if (longest := max(map(len, messages))) <= MAX_BYTES:
                with suppress(ValueError):  # with no unknown field, none is deep or wide
                    parsed.extend(map(self._decode_exact, messages if self._named else ()))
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
        message = check_size(message)
        check_nesting(message)
        if len(message) > _NARROW_BYTES and message.count(b":") > MAX_SENSORS:
            check_width(len(msgspec.convert(parse_json(message), _AnySensors).values))
        try:
            return self._decode(message)
        except ValueError as error:
            body = parse_json(message)
            try:
                values = body["values"]
                values |= {name: BAD for name, value in values.items() if value == _BAD_WORD}
                return msgspec.convert(body, self._type, strict=False)
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
                raise error from None


def _reading_type(sensors: Sequence[str] | None, *, exact: bool) -> Any:
    values: Any = dict[str, Any]
    if sensors is not None:
        names = {f"sensor_{index}": sensor for index, sensor in enumerate(sensors)}
        fields: list[Any] = [(field, Value, _ABSENT) for field in names]
        values = msgspec.defstruct(
            "Values", fields, rename=names, gc=False, forbid_unknown_fields=exact
        )
    return msgspec.defstruct(
        "Reading", [("values", values)], bases=(Reading,), forbid_unknown_fields=exact
    )


def is_absent(values: Array) -> Array:
    """Which of the decoded values were not in their message at all, even as null."""
    absent: Array = np.isnan(values) & np.signbit(values)
    return absent


def numbered(given: Iterable[str]) -> tuple[list[str], Array]:
    """Return each name once, and for each of the given names its place among those."""
    names = list(given)
    places = dict(zip(dict.fromkeys(names), count()))
    return list(places), np.fromiter(map(places.__getitem__, names), np.int64, len(names))


def parse_json(message: bytes) -> Any:
    """Also with a byte order mark, or the bare NaN that Python producers write."""
    try:
        return _strict_json(message)
    except ValueError as error:
        try:
            body = json.loads(message.decode("utf-8-sig"))
            msgspec.json.encode(body)  # refuses half a surrogate pair, as the strict parser does
        except ValueError:
            if message[:1] in (b"\0", b"\1"):
                raise ValueError(
                    "the message starts with a schema's id: give --registry-url"
                ) from None
            raise error from None
        return body


def check_size(message: bytes | None) -> bytes:
    if message is None:
        raise ValueError("the record is a tombstone: it has no value")
    if len(message) > MAX_BYTES:
        raise ValueError(f"the message has {len(message)} bytes; the limit is {MAX_BYTES}")
    return message


def _may_be_deep(messages: Sequence[bytes]) -> bool:
    """Whether any has enough brackets. NUL parts them, since no JSON holds one."""
    openers = b"\0".join(messages).translate(_ONE_OPENER, _NEITHER_OPENER_NOR_NUL)
    return b"{" * (MAX_NESTING + 1) in openers


def check_nesting(message: bytes) -> None:
    if message.count(b"{") + message.count(b"[") <= MAX_NESTING:
        return
    outside_strings = b"".join(re.sub(rb"(?s)\\.", b"", message).split(b'"')[::2])
    codes = np.frombuffer(outside_strings, np.uint8)
    steps = np.isin(codes, list(b"[{")).astype(np.int32) - np.isin(codes, list(b"]}"))
    if (depth := steps.cumsum().max(initial=0)) > MAX_NESTING:
        raise ValueError(f"the message is nested {depth} deep; the limit is {MAX_NESTING}")


def check_width(sensors: int) -> None:
    if sensors > MAX_SENSORS:
        raise ValueError(f"the reading has {sensors} sensors; the limit is {MAX_SENSORS}")


def to_microseconds(
    stamps: list[Any], from_epoch: Callable[[Array], Array] = epoch_to_microseconds
) -> Array:
    """Epoch numbers and datetimes, as floats that may be no possible time."""
    try:
        return from_epoch(np.array(stamps, np.float64))
    except TypeError:  # some are datetimes
        spelled = np.array([isinstance(stamp, datetime) for stamp in stamps])
        numbers = np.array(
            [
                (stamp - (EPOCH if stamp.tzinfo else _NAIVE_EPOCH)) / MICROSECOND
                if isinstance(stamp, datetime)
                else stamp
                for stamp in stamps
            ]
        )
        return np.where(spelled, numbers, from_epoch(numbers))


def is_possible(microseconds: Array) -> Array:
    return (microseconds > EARLIEST) & (microseconds < LATEST)


def encode_readings(readings: Readings) -> Iterator[tuple[bytes, bytes]]:
    """Each row as a record's key and value. A missing value is sent as null."""
    return encode_samples(Samples.as_sent(readings)[0])


def encode_samples(samples: Samples) -> Iterator[tuple[bytes, bytes]]:
    values, sensors = samples.value, np.array(samples.sensors, object)[samples.sensor]
    if (bad := np.isinf(values)).any():
        values = np.where(bad, _BAD_WORD, values.astype(object))
    spans = pairwise(samples.edges.tolist())
    for asset, time, (start, end) in zip(samples.asset, samples.time.tolist(), spans, strict=True):
        name = samples.assets[asset]
        own = dict(zip(sensors[start:end].tolist(), values[start:end].tolist(), strict=True))
        message = {"asset": name, "ts": format_time(time), "values": own}
        yield name.encode(), msgspec.json.encode(message)
