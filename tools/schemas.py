"""The JSON Schema of each message, from the type that encodes or decodes it."""

import json

import msgspec

from offkilter.formats.readings import Reading
from offkilter.protocol.audit import Audit
from offkilter.protocol.events import Event, Score

MESSAGES = {
    "reading.schema.json": Reading,
    "event.schema.json": Event,
    "audit.schema.json": Audit,
    "score.schema.json": Score,
}


def schema_text(message: type) -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | msgspec.json.schema(message), indent=2) + "\n"
