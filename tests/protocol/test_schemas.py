"""Real messages fit the published schemas."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import yaml
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent
from pydantic_asyncapi.v3 import AsyncAPI

from offkilter.data.frames import Layout, read_frame
from offkilter.formats.readings import encode_readings
from offkilter.protocol import commands
from offkilter.runtime.settings import WorkerSettings
from tests.support.plant import add, outline, pump, records
from tests.support.rig import Rig
from tools.schemas import MESSAGES

FOLDER = Path(__file__).parents[2] / "schemas"


def published(name):
    return json.loads((FOLDER / name).read_text())


def test_real_messages_fit_their_schemas(model):
    frame = add(add(pump(2000), "temp", 35, 200), "flow", np.nan, 50, 100)
    for _, value in encode_readings(read_frame(frame[48:52], Layout())):
        jsonschema.validate(json.loads(value), published("reading.schema.json"))
    events = model.backtest(frame).events
    assert {kind for _, kind, _, _ in outline(events)} == {"anomaly", "shift", "data"}
    for event in events:
        jsonschema.validate(event, published("event.schema.json"))
        assert JSONFormat().read(CloudEvent, json.dumps(event)).get_subject() == "pump-1"


def test_audits_and_scores_fit_their_schemas(model):
    rig = Rig(model.trained, scores="scores")
    rig.send_records(records(pump(40)))
    rig.command(commands.Freeze, "pump-1")
    rig.finish()
    (audit,) = rig.published(rig.settings.output)
    jsonschema.validate(audit, published("audit.schema.json"))
    assert JSONFormat().read(CloudEvent, json.dumps(audit)).get_type() == "offkilter.asset.frozen"
    warming, *_, scored = rig.published("scores")
    for score in warming, scored:
        jsonschema.validate(score, published("score.schema.json"))


def test_asyncapi_names_the_default_topics_and_the_schemas():
    document = yaml.safe_load((FOLDER / "asyncapi.yaml").read_text())
    AsyncAPI.model_validate(document)
    channels, defaults = document["channels"], WorkerSettings()
    assert {channel["address"] for channel in channels.values()} == {
        defaults.input,
        defaults.output,
        defaults.dead_letters,
        None,  # scores have no topic by default
    }
    messages = [
        message for channel in channels.values() for message in channel["messages"].values()
    ]
    assert {message["payload"].get("$ref") for message in messages} == {*MESSAGES, None}
