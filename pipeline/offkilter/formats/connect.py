"""Kafka Connect's JSON envelope."""

from base64 import b64decode
from typing import Any

from offkilter.formats.values import as_decimal

_DECIMAL = "org.apache.kafka.connect.data.Decimal"


def open_envelope(body: Any, message: bytes) -> Any:
    """The payload, or the body itself if Connect sends no schemas."""
    if type(body) is not dict or body.keys() != {"schema", "payload"}:
        return body
    if _DECIMAL.encode() not in message:
        return body["payload"]
    try:
        return _with_decimals(body["payload"], body["schema"])
    except (AttributeError, LookupError, TypeError, OverflowError):
        raise ValueError("the envelope's payload does not fit its schema") from None


def _with_decimals(value: Any, schema: Any) -> Any:
    """By default a decimal is in base64, and only the schema tells it from text."""
    if type(value) is str and schema.get("name") == _DECIMAL:
        return as_decimal(b64decode(value, validate=True), int(schema["parameters"]["scale"]))
    if type(value) is list:
        return [_with_decimals(item, schema.get("items", {})) for item in value]
    if type(value) is not dict:
        return value
    if "fields" in schema and "by name" not in schema:  # once, however many items share it
        schema["by name"] = {field["field"]: field for field in schema["fields"]}
    named, others = schema.get("by name", {}), schema.get("values", {})
    return {name: _with_decimals(item, named.get(name, others)) for name, item in value.items()}
