"""A record's bytes, parsed to the scopes that paths look in."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from offkilter.data.samples import Consumed
from offkilter.errors import InputError
from offkilter.formats.connect import open_envelope
from offkilter.formats.influx import parse_lines
from offkilter.formats.paths import Scopes, Source
from offkilter.formats.readings import check_nesting, check_size, parse_json
from offkilter.formats.shape import Shape


class RecordParser:
    """Parses the key and headers only if `sources` has them."""

    def __init__(self, shape: Shape, sources: Collection[object]) -> None:
        self._sources = [source for source in Source if source in sources]
        self._parse = {"influx": parse_lines, "connect": _parse_connect}.get(shape.format, _parse)
        self._registry = None
        if shape.registry_url and shape.format == "influx":
            raise InputError("line protocol has no schemas: leave out --registry-url")
        if shape.registry_url:
            from offkilter.formats.registry import Registry  # its client is slow to import

            self._registry = Registry(shape, self._parse)
        elif shape.registry_username or shape.registry_password_file or shape.registry_ca:
            raise InputError("the other --registry options need --registry-url")

    def batch(self) -> AbstractContextManager[None]:
        return self._registry.batch() if self._registry else nullcontext()

    def scopes(self, record: Consumed) -> Scopes:
        body = self._body(check_size(record.value), record, "__value_schema_id")
        if not self._sources:
            return (body,)
        return body, {source: self._part(source, record, body) for source in self._sources}

    def _part(self, source: Source, record: Consumed, body: Any) -> Any:
        if source is Source.HEADER:
            return {name: _text(value) for name, value in record.headers or ()}
        if source is Source.KEY:
            return _text(record.key)
        if source is Source.KEY_BODY and record.key:
            try:
                return self._body(check_size(record.key), record, "__key_schema_id")
            except ValueError as error:
                raise ValueError(f"in the key: {error}") from None
        return body if source is Source.MESSAGE else None

    def _body(self, message: bytes, record: Consumed, id_header: str) -> Any:
        if not self._registry:
            return self._parse(message)
        frame = dict(record.headers).get(id_header) if record.headers else None
        return self._registry.parse(message, frame)


def _parse(message: bytes) -> Any:
    check_nesting(message)
    return parse_json(message)


def _parse_connect(message: bytes) -> Any:
    return open_envelope(_parse(message), message)


def _text(part: bytes | None) -> str | bytes | None:
    """What is not text stays bytes, which are refused only if a path leads to them."""
    try:
        return part.decode() if part and part[0] > 1 else part or None  # 0 and 1 start a frame
    except UnicodeError:
        return part
