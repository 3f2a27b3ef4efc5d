"""One test's own topics, group and workers on a shared broker."""

import json
import subprocess
import uuid
from contextlib import AbstractContextManager

from offkilter.kafka.cluster import Cluster
from offkilter.kafka.delivery import Record, produce_all
from offkilter.kafka.follow import read_to_end
from offkilter.kafka.replay import replay_readings
from offkilter.readings.frames import Layout, read_frame
from offkilter.worker.settings import WorkerSettings
from tests.support.command import command_line
from tests.support.waiting import wait_until


class Site(AbstractContextManager):
    def __init__(self, brokers, model_folder, logs, partitions=3):
        name = uuid.uuid4().hex[:8]
        self.cluster = Cluster(brokers)
        self.settings = WorkerSettings(f"{name}-readings", f"{name}-events", name)
        self.cluster.ensure_topic(self.settings.input, partitions)
        self.model_folder = model_folder
        self.log = logs / "workers.log"
        self.workers = []

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        if self.workers:
            print(self.log.read_text())  # shown if the test fails

    def start_worker(self, *options):
        settings = self.settings
        command = command_line(
            *("run", "--model", self.model_folder, "--brokers", self.cluster.brokers),
            *("--input", settings.input, "--output", settings.output, "--group", settings.group),
            *options,
        )
        with self.log.open("a") as log:
            self.workers.append(subprocess.Popen(command, stderr=log))
        return self.workers[-1]

    def replay(self, frame):
        replay_readings(self.cluster, self.settings.input, read_frame(frame, Layout()))

    def produce(self, pairs):
        producer = self.cluster.producer()
        produce_all(producer, (Record(self.settings.input, key, value) for key, value in pairs))
        assert producer.flush(60) == 0

    def lag(self):
        return self.cluster.lag(self.settings.group, self.settings.input)

    def wait_until_scored(self):
        def scored():
            assert any(worker.poll() is None for worker in self.workers), "no worker is left"
            return self.lag() == 0

        wait_until(scored, "the group's offsets to reach the end")

    def records(self, topic):
        partitions = range(self.cluster.partitions(topic))
        return [m for number in partitions for m in read_to_end(self.cluster, topic, number)]

    def events(self):
        return [json.loads(message.value()) for message in self.records(self.settings.output)]
