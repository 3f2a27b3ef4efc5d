"""Each shape in the manual: its example and configuration, and a producer that writes it."""

import json
import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml
from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from offkilter.data.columns import format_time
from offkilter.formats.shape import Shape

ROOT = Path(__file__).parents[2]
READING_SCHEMA = (ROOT / "schemas/reading.avsc").read_text()


class Record(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    timestamp: int = -1
    offset: int = 0


def record(body, **rest):
    return Record(json.dumps(body).encode(), **rest)


def table(samples):
    """Each value as (asset, sensor, time in ms, value)."""
    return [
        (samples.assets[asset], samples.sensors[samples.sensor[at]], time / 1000, samples.value[at])
        for asset, time, first, end in zip(
            samples.asset, samples.time, samples.edges, samples.edges[1:], strict=False
        )
        for at in range(first, end)
    ]


@cache
def manual():
    """The code blocks of each shape, by its heading and their language."""
    page = (ROOT / "docs/messages.md").read_text()
    sections = page.split("\n## Shapes\n")[1].split("\n## ")[0].split("\n### ")[1:]
    return {
        text.partition("\n")[0]: dict(re.findall(r"(?s)```(\w+)\n(.*?)```", text))
        for text in sections
    }


def documented_shape(title, registry_url):
    settings = yaml.safe_load(manual()[title]["yaml"])
    if "registry-url" in settings:
        settings["registry-url"] = registry_url
    return Shape(**{name.replace("-", "_"): value for name, value in settings.items()})


def serializer(kind, schema, registry_url, field=MessageField.VALUE, **settings):
    """One of confluent-kafka's own, as a function from a body and headers to bytes."""
    settings = {"subject.name.strategy": topic_subject_name_strategy} | settings
    client = SchemaRegistryClient({"url": registry_url})
    serialize = kind(schema_registry_client=client, schema_str=schema, conf=settings)
    return lambda body, headers=None: serialize(body, SerializationContext("plant", field, headers))


def producer(title, registry_url):
    """A function from an asset, a time in ms and its values, to the records that say so."""
    if title.startswith("Avro"):
        write = serializer(AvroSerializer, READING_SCHEMA, registry_url)
        return lambda a, ms, vs: [Record(write({"asset": a, "ts": ms, "values": vs}), a.encode())]
    if title.startswith("JSON Schema"):
        write = serializer(JSONSerializer, '{"title": "Row", "type": "object"}', registry_url)
        return lambda a, ms, vs: [Record(write({"machine": a, "at": ms, **vs}))]
    return _PRODUCERS[title]


def _iso(ms):
    return format_time(ms * 1000)


def _one_tag(asset, ms, values):
    return [
        record({"tag": f"L2.{asset}.{name}", "timestamp": _iso(ms), "value": v, "quality": 192})
        for name, v in values.items()
    ]


def _arrays(asset, ms, values):
    points = [{"n": name, "t": ms / 1000, "v": v, "ok": True} for name, v in values.items()]
    return [record({"devices": [{"id": asset, "points": points}]})]


def _influx(asset, ms, values):
    fields = ",".join(f"{name}={value}" for name, value in values.items())
    return [Record(f"pump,unit={asset} {fields} {ms * 1_000_000}\n".encode())]


def _connect(asset, ms, values):
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "9"}}
    fields = [{"field": "unit", "type": "string"}, {"field": "ts", "type": "int64"}]
    fields += [{"field": name, "type": "bytes", **decimal} for name in values]
    payload = {"unit": asset, "ts": ms} | {
        name: b64encode(round(value * 1e9).to_bytes(8, signed=True)).decode()
        for name, value in values.items()
    }
    return [record({"schema": {"type": "struct", "fields": fields}, "payload": payload})]


def _kepware(asset, ms, values):
    tags = [
        {"id": f"Line2.{asset}.{name}", "v": v, "q": True, "t": ms} for name, v in values.items()
    ]
    return [record({"timestamp": ms + 500, "values": tags})]


def _opcua(asset, ms, values):
    payload = {name: {"Value": v, "SourceTimestamp": _iso(ms)} for name, v in values.items()}
    frame = {"DataSetWriterName": asset, "MessageType": "ua-keyframe", "Payload": payload}
    return [record({"MessageType": "ua-data", "PublisherId": "gw1", "Messages": [frame]})]


_PRODUCERS = {
    "Default": lambda a, ms, vs: [record({"asset": a, "ts": ms, "values": vs}, key=a.encode())],
    "Flat JSON": lambda a, ms, vs: [record({"machine": a, "at": _iso(ms), **vs})],
    "Nested JSON, with the asset as the key": lambda a, ms, vs: [
        record({"meta": {"sent": ms / 1000}, "data": vs}, key=a.encode())
    ],
    "One tag in a message": _one_tag,
    "Arrays": _arrays,
    "Telegraf JSON": lambda a, ms, vs: [
        record({"name": "pump", "tags": {"unit": a}, "fields": vs, "timestamp": ms // 1000})
    ],
    "Influx line protocol": _influx,
    "Kafka Connect": _connect,
    "Kepware IoT Gateway": _kepware,
    "OPC UA PubSub JSON": _opcua,
    "ThingsBoard": lambda a, ms, vs: [
        record({"ts": ms, "values": vs}, headers=[("tb_msg_md_deviceName", a.encode())])
    ],
}
