"""One test's own topics, group and workers on a shared broker."""

import json
import os
import re
import subprocess
import uuid
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from operator import ge
from pathlib import Path

from confluent_kafka import (
    OFFSET_BEGINNING,
    ConsumerGroupState,
    IsolationLevel,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, OffsetSpec

from offkilter.data.frames import Layout, read_frame
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.delivery import Record, produce_all
from offkilter.kafka.follow import read_to_end
from offkilter.kafka.replay import replay_readings
from offkilter.protocol.changelog import StateCodec
from offkilter.runtime.settings import WorkerSettings
from tests.support.command import command_line
from tests.support.waiting import wait_until


def megabytes(process, field="VmRSS"):
    """A process's memory, as Linux reports it."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) / 1024


class Site(AbstractContextManager):
    def __init__(self, brokers, model_folder, logs, partitions=3):
        name = uuid.uuid4().hex[:8]
        self.cluster = Cluster(brokers)
        self.settings = WorkerSettings(name, f"{name}-events", f"{name}-readings")
        self.cluster.ensure_topic(self.settings.input, partitions)
        self.partitions, self.admin = range(partitions), self.cluster.admin()
        self._group_reader = self.cluster.reader(name)
        self.model_folder = model_folder
        self.log = logs / "workers.log"
        self.workers = []

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        self._group_reader.close()
        if self.workers:
            print(self.log.read_text())  # shown if the test fails

    def expect_rekeying(self):
        self.settings = replace(self.settings, rekey=True)

    def read_input_of(self, other):
        self.settings = replace(self.settings, input=other.settings.input)

    def run_options(self):
        settings = self.settings
        return (
            *("run", "--model", self.model_folder, "--brokers", self.cluster.brokers),
            *("--input", settings.input, "--output", settings.output, "--group", settings.group),
        )

    def start_worker(self, *options, env=None, command=command_line):
        """Each has an empty disk: its own folder to work in, and for temporary files."""
        disk = self.log.with_name(f"disk-{len(self.workers)}")
        disk.mkdir()
        env = {**os.environ, "TMPDIR": str(disk), **(env or {})}
        with self.log.open("a") as log:
            worker = subprocess.Popen(
                command(*self.run_options(), *options), stderr=log, cwd=disk, env=env
            )
        self.workers.append(worker)
        return worker

    def replay(self, frame):
        replay_readings(self.cluster, self.settings.input, read_frame(frame, Layout()))

    def produce(self, pairs, settings=None):
        producer = self.cluster.producer(settings)
        produce_all(producer, (Record(self.settings.input, key, value) for key, value in pairs))
        assert producer.flush(60) == 0

    @contextmanager
    def refusing(self, topic):
        """Meanwhile the topic takes nothing larger than the markers that end transactions."""
        self._limit(topic, 100)
        yield
        self._limit(topic, 2**20)

    def refusals(self):
        return self.log.read_text().count("Kafka refused a transaction")

    def ends(self, topic, isolation=IsolationLevel.READ_UNCOMMITTED):
        wanted = {TopicPartition(topic, number): OffsetSpec.latest() for number in self.partitions}

        def known():
            answers = self.admin.list_offsets(wanted, isolation_level=isolation, request_timeout=5)
            ends = [-1 if answers[p].exception() else answers[p].result().offset for p in wanted]
            if min(ends) >= 0:
                return ends
            self.admin = self.cluster.admin()  # the old one would go on asking a dead leader
            return None

        return wait_until(known, f"the ends of {topic}")

    def group_offsets(self, topic=None):
        partitions = [TopicPartition(topic or self.settings.input, n) for n in self.partitions]
        return [max(found.offset, 0) for found in self._group_reader.committed(partitions, 5)]

    def wait_until_scored(self, *more_inputs):
        """Everything that has been produced by now, though more may follow."""
        for topic in dict.fromkeys([self.settings.input, *more_inputs, self.settings.scored]):
            self._wait_for_end(topic)

    def members(self):
        return len(self._group().members)

    def wait_for_members(self, count):
        def settled():
            group = self._group()
            return group.state == ConsumerGroupState.STABLE and len(group.members) == count

        self._wait(settled, f"a group of {count}")

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log.read_text(), f"a worker to say {text!r}")

    def records(self, topic):
        partitions = range(self.cluster.partitions(topic))
        return [m for number in partitions for m in read_to_end(self.cluster, topic, number)]

    def events(self):
        return [json.loads(message.value()) for message in self.records(self.settings.output)]

    def snapshot(self, topic, isolation="read_committed"):
        """What a consumer gets now, which does not wait for an open transaction."""
        found, ended = [], set()
        settings = {"isolation.level": isolation, "fetch.wait.max.ms": 10}
        with closing(self.cluster.reader(settings=settings)) as reader:
            reader.list_topics(topic, timeout=60)
            reader.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in self.partitions])
            while len(ended) < len(self.partitions):
                message = reader.poll(60)
                if message.error():
                    ended.add(message.partition())
                else:
                    found.append(message)
        return found

    def stored(self):
        """Each partition's committed state."""
        latest = {m.key().decode(): m.value() for m in self.snapshot(self.settings.changelog)}
        table = {key: value for key, value in latest.items() if value is not None}
        return [StateCodec(table, number) for number in self.partitions]

    def _wait_for_end(self, topic):
        ends = self.ends(topic)
        self._wait(lambda: all(map(ge, self.group_offsets(topic), ends)), f"the end of {topic}")

    def _limit(self, topic, size):
        change = AlterConfigOpType.SET
        entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=change)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()

    def _group(self):
        self.group_offsets()  # waits for a coordinator, without which the admin client can crash
        (answer,) = self.admin.describe_consumer_groups([self.settings.group]).values()
        return answer.result()

    def _wait(self, condition, what):
        def met():
            assert any(worker.poll() is None for worker in self.workers), "no worker is left"
            with suppress(KafkaException):  # a broker may be away
                return condition()

        return wait_until(met, what, timeout=180)
