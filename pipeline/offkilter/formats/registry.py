"""Messages that name their schema in a Confluent Schema Registry."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from offkilter.data.samples import UnavailableError
from offkilter.errors import InputError
from offkilter.formats.avro import avro_parser
from offkilter.formats.shape import REGISTRY_PASSWORD_VARIABLE, Shape

Parse = Callable[[bytes], Any]

_URL = re.compile(r" *https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[^\s?#]*)? *")
_FRAME_BYTES = {b"\0": 5, b"\1": 17}  # the magic byte, and an id or a GUID
_NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema. Any other 404 is a wrong URL
_REQUEST_SECONDS = 2.0
_BATCH_SECONDS = 2.0  # of asking, after which the batch is handed back to be tried again
_REMEMBER_SECONDS = 60.0
_MAX_REMEMBERED = 100_000


class Registry:
    def __init__(self, shape: Shape, parse_json: Parse) -> None:
        self._shape, self._parse_json = shape, parse_json
        self._client = _client(shape)
        self._parsers: dict[bytes, Parse] = {}
        self._refusals: dict[bytes, str] = {}
        self._forgotten = time.monotonic()
        self._waited = 0.0

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Refusals are forgotten only after a whole batch, so that each try of one gets further."""
        self._waited = 0.0
        yield
        stale = time.monotonic() > self._forgotten + _REMEMBER_SECONDS
        if stale or len(self._refusals) > _MAX_REMEMBERED:
            self._refusals.clear()
            self._forgotten = time.monotonic()

    def parse(self, message: bytes, frame: bytes | None) -> Any:
        """The frame is at the message's start, unless a header has given it."""
        if frame is None:
            if not (size := _FRAME_BYTES.get(message[:1])):
                return self._parse_json(message)  # no JSON starts with a magic byte
            frame, message = message[:size], message[size:]
        return (self._parsers.get(frame) or self._learn(frame))(message)

    def _learn(self, frame: bytes) -> Parse:
        if len(frame) != _FRAME_BYTES.get(frame[:1]):
            raise ValueError("the schema's id is damaged")
        if frame not in self._refusals:
            try:
                self._parsers[frame] = self._parser(frame)
                return self._parsers[frame]
            except ValueError as error:
                self._refusals[frame] = str(error)
        raise ValueError(self._refusals[frame])

    def _parser(self, frame: bytes) -> Parse:
        if frame[0]:
            name = str(UUID(bytes=frame[1:]))
            # A registry from before GUIDs gives a plain 404.
            schema = self._ask(name, lambda c: c.get_schema_by_guid(name), any_404=True)
        elif (number := int.from_bytes(frame[1:], signed=True)) > 0:
            schema = self._ask(str(number), lambda c: c.get_schema(number))
        else:
            raise ValueError(f"no registry has a schema {number}")
        if schema.schema_type == "JSON":
            return self._parse_json
        if schema.schema_type not in (None, "AVRO"):
            raise ValueError(f"the schema is {schema.schema_type}: only Avro and JSON are read")
        return avro_parser(schema.schema_str or "", list(self._references(schema, set())))

    def _references(self, schema: Schema, seen: set[str]) -> Iterator[str]:
        for reference in schema.references or ():
            if (name := f"{reference.subject} version {reference.version}") not in seen:
                seen.add(name)
                found = self._ask(name, _version_of(reference))
                yield from self._references(found, seen)
                yield found.schema_str or ""

    def _ask(self, name: str, request: Callable[[Any], Schema], any_404: bool = False) -> Schema:
        if self._waited > _BATCH_SECONDS:
            raise UnavailableError("the Schema Registry is still being asked about new schemas")
        began = time.monotonic()
        try:
            return request(self._client)
        except SchemaRegistryError as error:
            status = error.http_status_code
            if error.error_code in _NOT_FOUND or (any_404 and status == 404):
                raise ValueError(f"the registry has no schema {name}") from None
            cause = f"answers with status {status}"
            if status in (401, 403):
                cause += ": check --registry-username and its password"
                self._read_password_again()
        except Exception as error:  # of the transport, or from an answer that is no registry's
            cause = f"gives no usable answer ({type(error).__name__}: {error!s:.200})"
        finally:
            self._waited += time.monotonic() - began
        raise UnavailableError(f"the Schema Registry at {self._shape.registry_url} {cause}")

    def _read_password_again(self) -> None:
        """It may have been rotated."""
        try:
            self._client = _client(self._shape)
        except InputError as error:
            raise UnavailableError(str(error)) from None


def _version_of(reference: Any) -> Callable[[Any], Any]:
    return lambda client: client.get_version(reference.subject, reference.version, True).schema


def _client(shape: Shape) -> SchemaRegistryClient:
    urls = shape.registry_url or ""
    if "@" in urls:
        raise InputError(
            "--registry-url must hold no secret: use --registry-username, with "
            f"--registry-password-file or {REGISTRY_PASSWORD_VARIABLE}"
        )
    if not all(map(_URL.fullmatch, urls.split(","))):
        raise InputError("--registry-url must be a URL such as https://HOST:PORT")
    settings = {"url": urls, "max.retries": 0, "timeout": _REQUEST_SECONDS}
    if shape.registry_username:
        settings["basic.auth.user.info"] = f"{shape.registry_username}:{_password(shape)}"
    elif shape.registry_password_file:
        raise InputError("--registry-password-file needs --registry-username")
    if shape.registry_ca:
        settings["ssl.ca.location"] = str(shape.registry_ca)
    try:
        return SchemaRegistryClient(settings)
    except OSError as error:
        raise InputError(f"--registry-ca must be a PEM file: {error}") from error


def _password(shape: Shape) -> str:
    file = shape.registry_password_file
    try:
        password = file.read_text() if file else os.environ.get(REGISTRY_PASSWORD_VARIABLE, "")
    except (OSError, UnicodeError):
        password = ""  # the error would name the path, which may be the password by mistake
    if not password.strip():
        raise InputError(
            "--registry-username needs a password: put it in a readable "
            f"--registry-password-file, or in {REGISTRY_PASSWORD_VARIABLE}"
        )
    return password.rstrip("\r\n")
