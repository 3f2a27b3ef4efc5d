"""What the parts share: the broker, models, topics and ways to start a consumer."""

import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import offkilter
from benchmarks.speed.consumer import PARTITIONS, Consumer, Pace
from benchmarks.speed.fleet import Fleet
from benchmarks.speed.load import send_at_once
from offkilter.kafka.cluster import TIMEOUT, Cluster
from tests.support.command import command_line

PEERS = Path(__file__).with_name("peers")
HISTORY_ROWS = 4000


@dataclass
class Bench:
    cluster: Cluster
    folder: Path  # for models, data files and logs
    keep: bool  # the folder and the backlogs outlive this run
    device: str
    quick: bool
    detectors: list[str] | None  # in place of each part's own
    load: float | None  # readings a second, in place of half the peak
    paces: dict[str, Pace] = field(default_factory=dict)  # measured so far
    _run: str = field(default_factory=lambda: f"speed-{uuid.uuid4().hex[:8]}")
    _numbers: itertools.count = field(default_factory=itertools.count)

    def size(self, full, quick):
        return quick if self.quick else full

    def model(self, detector: str, sensors: int = 8, **settings: object) -> Path:
        """The folder of a model, trained now unless there is one."""
        if not (folder := self._model_folder(detector, sensors)).exists():
            self.train(detector, sensors, **settings)
        return folder

    def train(self, detector: str, sensors: int, limit: float | None = None, **settings) -> float:
        """The seconds that `offkilter train` takes. Raises TimeoutExpired after `limit`."""
        history = self.folder / "history.csv"
        healthy = Fleet(4, sensors, stagger=1, fault_every=None, seed=2)
        healthy.frame(0, HISTORY_ROWS // healthy.assets).write_csv(history)
        if detector == "ptad":
            settings["inject_faults"] = "true"  # the history has no labels
        if self.quick and detector not in ("auto", "baseline"):
            settings["epochs"] = 1
        options = ["--detector", detector, "--out", self._model_folder(detector, sensors)]
        options += [part for item in settings.items() for part in ("--set", "{}={}".format(*item))]
        return timed(command_line("train", history, *options), limit)

    def warm_up(self, detector: str, fleet: Fleet) -> int:
        """The seconds after which every reading of the fleet is scored."""
        trained = offkilter.load(self.model(detector, fleet.sensors)).trained
        return trained.window.history_rows + min(fleet.stagger, fleet.assets)

    def new_topic(self) -> str:
        self.cluster.ensure_topic(topic := self._new_name(), PARTITIONS)
        return topic

    def backlog(self, fleet: Fleet, seconds: int) -> str:
        """A topic that holds the fleet's first seconds, filled now unless there is one."""
        index, key = self.folder / "backlogs.json", f"{seconds} s of {fleet}"
        topics = json.loads(index.read_text()) if index.exists() else {}
        if key not in topics or not self.cluster.partitions(topics[key]):
            topics[key] = f"speed-kept-{uuid.uuid4().hex[:8]}" if self.keep else self._new_name()
            self.cluster.ensure_topic(topics[key], PARTITIONS)
            send_at_once(self.cluster, topics[key], fleet.records(0, seconds))
            index.write_text(json.dumps(topics, indent=2))
        return topics[key]

    def worker(self, model: Path, topic: str, *options: object, group: str = "") -> Consumer:
        group = group or self._new_name()
        command = command_line(
            *("run", "--model", model, "--brokers", self.cluster.brokers, "--group", group),
            *("--input", topic, "--output", f"{group}-events", "--device", self.device, *options),
        )
        return Consumer(self.cluster, topic, group, command, self.folder)

    def script(self, python: object, name: str, topic: str, *more: object) -> Consumer:
        """One of `peers/`, each of which takes the brokers, a topic and a group."""
        group = self._new_name()
        command = [python, PEERS / f"{name}.py", self.cluster.brokers, topic, group, *more]
        return Consumer(self.cluster, topic, group, list(map(str, command)), self.folder)

    def delete_topics(self) -> None:
        """Those that this run and its consumers made."""
        admin = self.cluster.admin()
        if own := [name for name in admin.list_topics(timeout=TIMEOUT).topics if self._run in name]:
            for deleted in admin.delete_topics(own).values():
                deleted.result()

    def _model_folder(self, detector: str, sensors: int) -> Path:
        return self.folder / f"{detector}-{sensors}{'-quick' * self.quick}"

    def _new_name(self) -> str:
        return f"{self._run}-{next(self._numbers)}"


def peers_python() -> Path:
    """The peers' own environment: Quix Streams needs an older confluent-kafka than Offkilter."""
    pins = PEERS / "requirements.txt"
    digest = hashlib.sha256(pins.read_bytes() + sys.version.encode()).hexdigest()[:12]
    folder = Path.home() / ".cache" / "offkilter" / f"peers-{digest}"
    uv = shutil.which("uv", path=os.pathsep.join([f"{sys.prefix}/bin", *os.get_exec_path()]))
    if not uv:
        sys.exit("the peers are installed with uv: run `pip install uv`")
    for step in (
        ["venv", "--allow-existing", "--python", sys.executable, folder],
        ["pip", "sync", "--python", folder, pins],
    ):
        subprocess.run([uv, "--quiet", *step], check=True)
    return folder / "bin" / "python"


def timed(command: list[str], limit: float | None = None) -> float:
    began = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, timeout=limit)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return time.monotonic() - began
