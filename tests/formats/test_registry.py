"""Avro and JSON through a Schema Registry, as confluent-kafka's serializers write them."""

import json
import socket
import uuid
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField

from offkilter.data.samples import BAD, UnavailableError
from offkilter.errors import InputError
from offkilter.formats import registry as registry_module
from offkilter.formats.decoders import decoder
from offkilter.formats.shape import Shape
from tests.support.registry import schema_registry
from tests.support.shapes import READING_SCHEMA, Record, record, serializer, table

NOON = 1_767_268_800_000
READING = {"asset": "a", "ts": NOON, "values": {"temp": 71.5}}
READ = [("a", "temp", NOON, 71.5)]


@pytest.fixture
def registry():
    with schema_registry() as registry:
        yield registry


@pytest.fixture
def avro(registry):
    return Record(serializer(AvroSerializer, READING_SCHEMA, registry.url)(READING))


@pytest.fixture
def decode(registry):
    return decoder(Shape(registry_url=registry.url), None)


def framed(number, body=b""):
    return Record(b"\0" + number.to_bytes(4) + body)


def record_of(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def test_schema_is_fetched_once_and_outlives_an_outage(registry, avro, decode):
    assert table(decode([avro, avro, record(READING)]).samples) == READ * 3
    registry.outage = 503
    assert table(decode([avro]).samples) == READ
    assert registry.asked == ["/schemas/ids/1"]


def test_reading_schema_holds_every_kind_of_value(registry, decode):
    values = {"a": 1.5, "b": True, "c": "bad", "d": None}
    message = serializer(AvroSerializer, READING_SCHEMA, registry.url)(READING | {"values": values})
    assert str(decode([Record(message)]).samples.value.tolist()) == f"[1.5, 1.0, {BAD}, nan]"


@pytest.mark.parametrize("outage", [500, 503, 429, 404, 403, 200, "hang up"])
def test_outage_delays_a_record_and_does_not_refuse_it(outage, registry, avro, decode):
    registry.outage = outage
    with pytest.raises(UnavailableError, match=registry.url):
        decode([avro])
    registry.outage = None
    assert table(decode([avro]).samples) == READ


@pytest.mark.parametrize("listening", [False, True], ids=["refuses", "never answers"])
def test_registry_that_cannot_be_reached(listening, monkeypatch):
    monkeypatch.setattr(registry_module, "_REQUEST_SECONDS", 0.05)
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listening:
            dead.listen()
        decode = decoder(Shape(registry_url=f"http://127.0.0.1:{dead.getsockname()[1]}"), None)
        with pytest.raises(UnavailableError):
            decode([framed(1)])


def test_flood_of_an_unknown_schema_costs_one_request(registry, avro, decode):
    for _ in range(2):
        _, source, refused = decode([framed(99)] * 1000 + [framed(2**31), Record(b"\0\1"), avro])
        assert source.tolist() == [1002]
        assert refused[999] == "the registry has no schema 99"
    assert len(registry.asked) == 2


def test_unknown_schema_is_asked_about_again_later(registry, decode, monkeypatch):
    monkeypatch.setattr(registry_module, "_REMEMBER_SECONDS", 0)
    assert decode([framed(1)]).refused
    message = serializer(AvroSerializer, READING_SCHEMA, registry.url)(READING)
    assert table(decode([Record(message)]).samples) == READ


def test_many_unknown_schemas_are_worked_through_in_short_tries(decode, monkeypatch):
    monkeypatch.setattr(registry_module, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(registry_module, "_REMEMBER_SECONDS", 0)
    records = [framed(number) for number in (7, 8, 9)]
    for _ in range(2):
        with pytest.raises(UnavailableError):
            decode(records)
    assert len(decode(records).refused) == 3


def test_password_is_read_again_when_refused_and_never_shown(registry, avro, tmp_path, caplog):
    registry.login = b"me:new-secret"
    (file := tmp_path / "password").write_text("old-secret\n")
    shape = Shape(registry_url=registry.url, registry_username="me", registry_password_file=file)
    decode = decoder(shape, None)
    file.write_text("new-secret\n")
    with pytest.raises(UnavailableError, match="--registry-username") as refusal:
        decode([avro])
    assert table(decode([avro]).samples) == READ
    with pytest.raises(InputError, match="must hold no secret") as in_url:
        decoder(Shape(registry_url=registry.url.replace("//", "//me:new-secret@")), None)
    assert "-secret" not in f"{refusal.value} {in_url.value} {shape} {caplog.text}"


def test_schema_named_by_a_header_or_a_guid(registry, avro, decode):
    in_header = {"schema.id.serializer": header_schema_id_serializer}
    headers = []
    message = serializer(AvroSerializer, READING_SCHEMA, registry.url, **in_header)(
        READING, headers
    )
    by_guid = Record(b"\1" + uuid.UUID(int=1).bytes + avro.value[5:])
    assert table(decode([Record(message, headers=headers), by_guid]).samples) == READ * 2


def test_own_schema_with_a_reference_a_decimal_and_a_key(registry):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    point = record_of("plant.Point", tag="string", value=decimal)
    registry.register("point", {"schema": json.dumps(point)})
    time = {"type": "long", "logicalType": "timestamp-micros"}
    batch = record_of("Batch", ts=time, points={"type": "array", "items": "plant.Point"})
    schema = Schema(json.dumps(batch), "AVRO", [SchemaReference("plant.Point", "point", 1)])
    body = {"ts": NOON * 1000, "points": [{"tag": "temp", "value": Decimal("71.50")}]}
    message = serializer(AvroSerializer, schema, registry.url)(body)
    key = serializer(AvroSerializer, '"string"', registry.url, MessageField.KEY)("a")
    mapping = {"format": "json", "each": "points", "sensor_field": "tag", "asset_field": "@key."}
    decode = decoder(Shape(registry_url=registry.url, **mapping), None)
    assert table(decode([Record(message, key)]).samples) == READ


def nested(depth):
    return "int" if not depth else {"type": "array", "items": nested(depth - 1)}


@pytest.mark.parametrize(
    ("schema", "body", "cause"),
    [
        (record_of("Link", next=["null", "Link"]), b"\2" * 900_000, "holds itself"),
        ({"type": "array", "items": "null"}, b"\xfe" * 8 + b"\1", "take no bytes"),
        (nested(65), b"\0", "nested 65 deep; the limit is 64"),
        ({"type": "nonsense"}, b"", "cannot be used"),
        ("double", b"\0", "does not fit"),
        ("double", b"\0" * 9, "longer than its Avro schema"),
    ],
    ids=range(6),
)
def test_avro_refusal(schema, body, cause, registry, decode):
    registry.register("odd", {"schema": json.dumps(schema)})
    assert cause in decode([framed(1, body)]).refused[0]


def test_protobuf_is_refused_by_name(registry, decode):
    registry.register("odd", {"schema": 'syntax = "proto3";', "schemaType": "PROTOBUF"})
    assert "PROTOBUF" in decode([framed(1)]).refused[0]
