"""Which model scores which asset. Promoted models travel through Kafka, so no file can go stale."""

import dataclasses
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import msgspec
import numpy as np

from offkilter.data.columns import Readings
from offkilter.data.layout import listed
from offkilter.data.samples import Samples
from offkilter.engine.engine import Engine
from offkilter.engine.graphs import Device
from offkilter.engine.trained import Trained
from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.delivery import Record
from offkilter.kafka.follow import read_to_end
from offkilter.model.folder import from_files, to_files
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.stored import PIECE_BYTES, Rollout


class Route(NamedTuple):
    pattern: str  # as for file names
    trained: Trained


class Models:
    """Shared by all of a worker's partitions. The first route that matches an asset is its own."""

    def __init__(
        self, routes: Sequence[Route], settings: WorkerSettings, fetch: Callable[[str], Trained]
    ) -> None:
        self._settings, self._fetch = settings, fetch
        self._routes = [Route(pattern, self._adjusted(trained)) for pattern, trained in routes]
        self._promoted: dict[str, Trained] = {}
        self.served = [route.trained for route in self._routes]
        self.started_with = [Rollout(pattern, trained.version) for pattern, trained in routes]

    @property
    def sensors(self) -> list[str] | None:
        """Those worth decoding. None for all, if each model has only a few of them."""
        sensors = list(dict.fromkeys(s for trained in self.served for s in trained.sensors))
        widest = max(len(trained.sensors) for trained in self.served)
        return sensors if len(sensors) <= 2 * widest else None

    def choose(self, asset: str, promotions: Sequence[Rollout]) -> Trained | None:
        """The latest promoted model that fits the asset, or else that of its route."""
        own = next((t for pattern, t in self._routes if fnmatchcase(asset, pattern)), None)
        for pattern, version in reversed(promotions):
            if fnmatchcase(asset, pattern) and own and fits(self.promoted(version), own.sensors):
                return self.promoted(version)
        return own

    def promoted(self, version: str) -> Trained:
        """Raises InputError if it is damaged, does not run, or fits no route."""
        if version not in self._promoted:
            trained = self._adjusted(self._fetch(version))
            if not any(fits(trained, served.sensors) for served in self.served):
                raise InputError(f"no served model has its sensors, {listed(trained.sensors)}")
            try_out(trained, self._settings.device)
            self._promoted[version] = trained
        return self._promoted[version]

    def _adjusted(self, trained: Trained) -> Trained:
        settings = self._settings
        timing = trained.timing.adjusted(settings.grace_seconds, settings.silence_seconds)
        return dataclasses.replace(trained, timing=timing)


def fits(trained: Trained, sensors: Sequence[str]) -> bool:
    return set(trained.sensors) == set(sensors)


def try_out(trained: Trained, device: Device) -> Engine:
    """Score and learn a block, which also loads the compiled steps before they are needed."""
    rows = np.arange(trained.rules.history_rows + trained.rules.block_rows + 1)
    values = np.tile(trained.normal.centre, (len(rows), 1))
    readings = Readings(trained.sensors, [""], 0 * rows, rows * (trained.timing.step or 1), values)
    try:
        engine = Engine(trained, device=device)
        engine.step(Samples.of(readings), flush=True)
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's have no common class
        raise InputError(f"the model {trained.version} does not run: {error}") from error
    return engine


def model_records(trained: Trained, topic: str) -> list[Record]:
    packed = msgspec.msgpack.encode(to_files(trained))
    return [
        Record(topic, f"{trained.version}/{piece}".encode(), packed[at : at + PIECE_BYTES], 0)
        for piece, at in enumerate(range(0, len(packed), PIECE_BYTES))
    ]


def fetch_model(cluster: Cluster, settings: WorkerSettings, version: str) -> Trained:
    topic, pieces = settings.models, {}
    if cluster.partitions(topic):
        for message in read_to_end(cluster, topic, 0, group=settings.group):
            owner, _, piece = (message.key() or b"").partition(b"/")
            if owner == version.encode() and piece.isdigit():
                pieces[int(piece)] = message.value() or b""
    try:
        packed = b"".join(pieces[number] for number in sorted(pieces))
        files = msgspec.msgpack.decode(packed, type=dict[str, bytes])
    except ValueError as error:
        raise InputError(f"the model {version} is missing from {topic}, or damaged") from error
    trained = from_files(files.__getitem__, topic)
    if trained.version != version:
        raise InputError(f"{topic} holds {trained.version} in place of the model {version}")
    return trained
