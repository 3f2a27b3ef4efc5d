"""One partition with no broker: lists stand for its topics, and a dict for its changelog."""

import json
from typing import NamedTuple

from offkilter.engine.engine import Engine
from offkilter.readings.messages import encode_readings
from offkilter.worker.partition import Partition
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.stored import Stored

SETTINGS = WorkerSettings()


class Consumed(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None


class Rig:
    def __init__(self, trained, changelog=(), most_assets=1000):
        self.input, self.output, self.changelog = [], [], dict(changelog)
        self.most_assets = most_assets
        self.restart(trained)

    def restart(self, trained=None):
        """Lose all that is not committed."""
        self.engine = Engine(trained or self.engine.trained)
        self._table = dict(self.changelog)
        self.partition = Partition(
            0,
            SETTINGS,
            self.engine,
            Stored(self._table, 0),
            first_offset=0,
            needs_keys=True,
            room=lambda: self.most_assets - self.partition.assets_held,
        )

    def send(self, readings):
        self.send_records(encode_readings(readings))

    def send_records(self, pairs):
        for key, value in pairs:
            self.input.append(Consumed(len(self.input), key, value))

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
        return [json.loads(r.value) for r in self.output if r.topic == SETTINGS.output]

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
