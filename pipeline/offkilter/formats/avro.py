"""Avro bodies, by the schema that they were written with."""

import json
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any, NamedTuple

import fastavro

from offkilter.formats.readings import MAX_NESTING
from offkilter.formats.values import as_decimal

_DECIMAL = "offkilter-decimal"  # fastavro's own takes minutes over a long one


def _read_decimal(data: bytes, schema: Any, _: Any) -> float:
    return as_decimal(data, schema.get("scale", 0))


for _stored in ("bytes", "fixed"):
    fastavro.read.LOGICAL_READERS[f"{_stored}-{_DECIMAL}"] = _read_decimal


def avro_parser(schema: str, references: Sequence[str]) -> Callable[[bytes], Any]:
    """Each of the references may use those before it."""
    named: dict[str, Any] = {}
    try:
        for reference in references:
            fastavro.parse_schema(json.loads(reference, object_hook=_plain_types), named)
        # Anything but a record would be parsed again for each message.
        field = {"name": "body", "type": json.loads(schema, object_hook=_plain_types)}
        parsed: Any = fastavro.parse_schema(
            {"type": "record", "name": "offkilter_message", "fields": [field]}, named
        )
        depth = _measure(parsed["fields"][0]["type"], named, {}).depth
    except Exception as error:  # fastavro's have no common base
        raise ValueError(f"the Avro schema cannot be used: {error!s:.200}") from None
    if depth > MAX_NESTING:
        raise ValueError(f"the Avro schema is nested {depth} deep; the limit is {MAX_NESTING}")

    def parse(message: bytes) -> Any:
        stream = BytesIO(message)
        try:
            read: Any = fastavro.schemaless_reader(stream, parsed)
        except Exception as error:  # whose text may hold an address, and so differ at a replay
            cause = type(error).__name__
            raise ValueError(f"the message does not fit its Avro schema ({cause})") from None
        if stream.tell() < len(message):
            raise ValueError("the message is longer than its Avro schema says")
        return read["body"]

    return parse


def _plain_types(schema: dict[str, Any]) -> dict[str, Any]:
    """Leaves only the logical types that give a number or a moment."""
    logical = str(schema.get("logicalType"))
    if logical == "decimal":
        schema["logicalType"] = _DECIMAL
    elif "timestamp" not in logical:
        schema.pop("logicalType", None)
    return schema


class _Size(NamedTuple):
    depth: int
    takes_bytes: bool


def _measure(schema: Any, named: dict[str, Any], known: dict[str, _Size | None]) -> _Size:
    """Refuses a schema under which a short message could exhaust the stack or the memory."""
    if isinstance(schema, str):
        if schema not in named:
            return _Size(0, schema != "null")
        if schema not in known:
            known[schema] = None
            known[schema] = _measure(named[schema], named, known)
        if (size := known[schema]) is None:
            raise ValueError(f"{schema} holds itself, so its nesting has no limit")
        return size
    if isinstance(schema, list):
        return _Size(max(_measure(option, named, known).depth for option in schema), True)
    kind = schema["type"]
    if kind in ("record", "error"):
        sizes = [_measure(field["type"], named, known) for field in schema["fields"]]
        depth = max((size.depth for size in sizes), default=0)
        return _Size(depth + 1, any(size.takes_bytes for size in sizes))
    if kind in ("array", "map"):
        item = _measure(schema["items" if kind == "array" else "values"], named, known)
        if kind == "array" and not item.takes_bytes:
            raise ValueError("an array's items take no bytes, so its length has no limit")
        return _Size(item.depth + 1, True)
    return _Size(0, kind != "null" and schema.get("size") != 0)
