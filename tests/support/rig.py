"""A worker's real runtime and store, with lists and a dict in place of a broker."""

import json
import uuid
from contextlib import suppress
from typing import NamedTuple

import msgspec

from offkilter.errors import InputError
from offkilter.formats.decoders import decoder
from offkilter.formats.readings import encode_readings
from offkilter.protocol.changelog import StateCodec
from offkilter.protocol.commands import HEADER
from offkilter.runtime.commit import Committer
from offkilter.runtime.context import WorkerContext
from offkilter.runtime.models import ModelRegistry, Route
from offkilter.runtime.processor import Fetched, process_round
from offkilter.runtime.settings import WorkerSettings
from offkilter.runtime.store import SqliteStore

SETTINGS = WorkerSettings()
NOW = 1_800_000_000_000_000  # Commands are given at this time.


class Consumed(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: tuple = ()
    timestamp: int = 0


class CrashError(Exception):
    """The worker died in the middle of a transaction."""


class FakeBroker:
    """One partition of the input and of the changelog. `calls` records the protocol's steps."""

    def __init__(self, rig, changelog=()):
        self._rig, self.input, self.changelog = rig, [], dict(changelog)
        self.calls, self.offsets, self.crashes = [], {}, False

    def fence(self):
        self.calls.append("fence")

    def read_changelog(self):
        self.calls.append("restore")
        return [(key.encode(), value) for key, value in self.changelog.items()]

    def group_offset(self):
        return 0

    def transact(self, records):
        if self.crashes:
            self.crashes = False
            raise CrashError
        self.calls.append("transact")
        for record in records:
            if record.topic != self._rig.settings.changelog:
                self._rig.output.append(record)
            elif record.value is None:
                del self.changelog[record.key.decode()]
            else:
                self.changelog[record.key.decode()] = record.value

    def report_offsets(self, offsets):
        self.calls.append("report")
        self.offsets |= offsets
        return True


class Rig:
    """Methods that name no partition are about the first."""

    def __init__(self, trained, changelog=(), partitions=1, published_models=(), **settings):
        """`trained` is a model or a list of routes. `settings` are the worker's."""
        rekey = False if "shape" in settings else None
        self.settings = WorkerSettings(**{"rekey": rekey, "max_assets": 1000} | settings)
        self.brokers = [FakeBroker(self, changelog) for _ in range(partitions)]
        self.input, self.changelog = self.brokers[0].input, self.brokers[0].changelog
        self.output, self.published_models = [], dict(published_models)
        self.seconds = 0  # The watermark's clock.
        self.commit_clock = 0  # It stands still, so that tests say when a checkpoint begins.
        self.restart(trained)

    def restart(self, trained=None):
        """Lose all that is not committed."""
        if trained:
            self._routes = trained if isinstance(trained, list) else [Route("*", trained)]
        settings, store = self.settings, SqliteStore(self.settings.changelog)
        models = ModelRegistry(self._routes, settings, self._fetch)
        decode = decoder(settings.shape, models.sensors)
        counts = {settings.scored: 2}  # With more than one partition, keys are checked.
        self.context = WorkerContext(
            settings, models, decode, store, store, counts, lambda: self.seconds
        )
        self.committers = [
            Committer(number, self.context, broker, lambda: self.commit_clock)
            for number, broker in enumerate(self.brokers)
        ]
        self.tasks = [committer.open() for committer in self.committers]
        self.task = self.tasks[0]

    def command(self, kind, subject, model=None, group=None, partition=0, **details):
        if model:
            self.published_models[model.version], details["version"] = model, model.version
        command = kind(id=uuid.uuid4().hex, subject=subject, by="test", time=NOW, **details)
        headers = ((HEADER, (group or self.settings.group).encode()),)
        self.send_records([(subject.encode(), msgspec.json.encode(command), headers)], partition)

    def wait(self, seconds):
        """Let time pass, having heard everything."""
        self.process()
        self.seconds += seconds
        for task in self.tasks:
            task.expect(task.position, self.seconds)

    def send(self, readings, partition=0):
        self.send_records(encode_readings(readings), partition)

    def send_records(self, pairs, partition=0):
        """Each is a key and a value, and perhaps headers and a timestamp."""
        log = self.brokers[partition].input
        for record in pairs:
            log.append(Consumed(len(log), *record))

    def process(self, count=None):
        """Process one round, with up to `count` records of each partition."""
        fetched = []
        for task, broker in zip(self.tasks, self.brokers, strict=True):
            records = broker.input[task.position :][:count]
            fetched.append(Fetched(task, records, task.position + len(records)))
        process_round(self.context, fetched)

    def commit(self):
        for committer in self.committers:
            committer.commit()

    def checkpoint(self):
        for task in self.tasks:
            task.begin_checkpoint()
        self.commit()
        while any(task.checkpointer.is_running for task in self.tasks):
            self.commit()

    def finish(self):
        self.process()
        self.checkpoint()

    def stored(self, partition=0):
        return StateCodec(self.brokers[partition].changelog, partition)

    def events(self):
        return [e for e in self.published(self.settings.output) if ".incident." in e["type"]]

    def audits(self):
        types = [event["type"] for event in self.published(self.settings.output)]
        return [name for name in types if ".incident." not in name]

    def published(self, topic):
        return [json.loads(record.value) for record in self.output if record.topic == topic]

    def dead_letters(self):
        """Return the offset and the reason of each."""
        letters = [dict(r.headers) for r in self.output if r.topic == self.settings.dead_letters]
        return [(int(headers["offset"]), headers["reason"]) for headers in letters]

    def _fetch(self, version):
        if version not in self.published_models:
            raise InputError("the model is missing")
        return self.published_models[version]


def stumble_to_the_end(rig, rng, also=lambda: None):
    """Take steps in a random order. Return how many crashes lost events, and how many state."""
    lost_events = lost_state = 0
    while any(
        t.progress.published < len(b.input) for t, b in zip(rig.tasks, rig.brokers, strict=True)
    ):
        step = rng.choices(["process", "commit", "checkpoint", "crash"], [8, 6, 1, 1])[0]
        number = rng.randrange(len(rig.tasks))
        has_events = any(task.outbox for task in rig.tasks)
        is_unstored = any(t.progress.replay_from < t.progress.published for t in rig.tasks)
        if (has_events and not lost_events) or (is_unstored and not lost_state):
            step = "crash"  # Whatever the seed, some crashes must matter.
        if step == "process":
            rig.process(rng.choice([1, 7, rng.randrange(600)]))
        elif step == "commit":
            rig.committers[number].commit()
        elif step == "checkpoint":
            rig.tasks[number].begin_checkpoint()
        else:
            lost_events += has_events
            lost_state += is_unstored
            if rng.random() < 0.5:
                _die_in_a_transaction(rig, number)
            rig.restart()
        also()
    rig.finish()
    return lost_events, lost_state


def _die_in_a_transaction(rig, number):
    rig.brokers[number].crashes = True
    with suppress(CrashError):
        rig.committers[number].commit()
    rig.brokers[number].crashes = False
