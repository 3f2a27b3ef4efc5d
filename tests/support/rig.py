"""One partition with no broker: lists stand for its topics, and a dict for its changelog."""

import dataclasses
import json
import uuid
from typing import NamedTuple

import msgspec

from offkilter.errors import InputError
from offkilter.formats.decoders import decoder
from offkilter.formats.readings import encode_readings
from offkilter.worker.commands import HEADER, Command
from offkilter.worker.models import Models, Route
from offkilter.worker.partition import Partition
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.stored import Stored

SETTINGS = WorkerSettings()
NOW = 1_800_000_000_000_000  # when commands are given


class Consumed(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: tuple = ()
    timestamp: int = 0


class Rig:
    def __init__(self, trained, changelog=(), most_assets=1000, **settings):
        """`trained` is a model or a list of routes. `settings` are the worker's, as `shape`."""
        self.input, self.output, self.changelog = [], [], dict(changelog)
        self.most_assets, self.seconds = most_assets, 0
        self.settings = dataclasses.replace(
            SETTINGS, rekey=False if "shape" in settings else None, **settings
        )
        self._published = {}
        self.restart(trained)

    def restart(self, trained=None):
        """Lose all that is not committed."""
        if trained:
            self._routes = trained if isinstance(trained, list) else [Route("*", trained)]
        models = Models(self._routes, self.settings, self._fetch)
        self._table = dict(self.changelog)
        self.partition = Partition(
            0,
            self.settings,
            models,
            Stored(self._table, 0),
            decode=decoder(self.settings.shape, models.sensors),
            first_offset=0,
            check_keys=self.settings.rekey is None,
            room=lambda: self.most_assets - len(self.partition.assets.held),
            now=lambda: self.seconds,
        )

    def command(self, action, subject, model=None, group=SETTINGS.group, **details):
        if model:
            self._published[model.version], details["version"] = model, model.version
        value = msgspec.json.encode(
            Command(uuid.uuid4().hex, action, subject, "test", NOW, **details)
        )
        self.send_records([(subject.encode(), value, ((HEADER, group.encode()),))])

    def wait(self, seconds):
        """Let time pass, having heard everything."""
        self.process()
        self.seconds += seconds
        self.partition.heard_all_by(self.seconds)

    def _fetch(self, version):
        if version not in self._published:
            raise InputError("the model is missing")
        return self._published[version]

    def send(self, readings):
        self.send_records(encode_readings(readings))

    def send_records(self, pairs):
        """Each is a key and a value, and perhaps headers and a timestamp."""
        for record in pairs:
            self.input.append(Consumed(len(self.input), *record))

    def process(self, count=None):
        start = self.partition.position
        records = self.input[start:][:count]
        self.partition.process(records, start + len(records))

    def commit(self):
        self.output += self.partition.prepare_commit()
        self.changelog = dict(self._table)

    def checkpoint(self):
        self.partition.begin_checkpoint()
        self.commit()
        while self.partition.checkpointing:
            self.commit()

    def finish(self):
        self.process()
        self.checkpoint()

    def stored(self):
        return Stored(self.changelog, 0)

    def events(self):
        return [e for e in self.published(SETTINGS.output) if ".incident." in e["type"]]

    def audits(self):
        return [e["type"] for e in self.published(SETTINGS.output) if ".incident." not in e["type"]]

    def published(self, topic):
        return [json.loads(record.value) for record in self.output if record.topic == topic]

    def dead_letters(self):
        """The reason for each, after its offset."""
        letters = [dict(r.headers) for r in self.output if r.topic == SETTINGS.dead_letters]
        return [(int(headers["offset"]), headers["reason"]) for headers in letters]


def stumble_to_the_end(rig, rng, also=lambda: None):
    """Take steps in a random order. Returns how many crashes lost events, and how many state."""
    lost_events = lost_state = 0
    while rig.partition.progress.published < len(rig.input):
        step = rng.choices(["process", "commit", "checkpoint", "crash"], [8, 6, 1, 1])[0]
        progress = rig.partition.progress
        unstored = progress.replay_from < progress.published
        if (rig.partition.outbox and not lost_events) or (unstored and not lost_state):
            step = "crash"  # whatever the seed, some crashes matter
        if step == "process":
            rig.process(rng.choice([1, 7, rng.randrange(600)]))
        elif step == "commit":
            rig.commit()
        elif step == "checkpoint":
            rig.partition.begin_checkpoint()
        else:
            lost_events += bool(rig.partition.outbox)
            lost_state += unstored
            if rng.random() < 0.5:
                rig.partition.prepare_commit()  # a transaction that never ends
            rig.restart()
        also()
    rig.finish()
    return lost_events, lost_state
