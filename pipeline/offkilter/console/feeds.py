"""Keeps a board up to date from Kafka, and says on it when it cannot."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from offkilter.console.board import Board
from offkilter.console.records import read_event, read_trace
from offkilter.control.view import follow_statuses
from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.follow import catch_up, follow
from offkilter.protocol.topics import GroupTopics

log = logging.getLogger(__name__)

_CHECK_SECONDS = 2  # between looks at the cluster, and between tries of a failed feed
_ANSWER_SECONDS = 5
_STOP_SECONDS = 2  # a thread that waits for an absent broker is left behind

Stopped = Callable[[], bool]


@contextmanager
def feeding(board: Board, cluster: Cluster, topics: GroupTopics) -> Iterator[Stopped]:
    """Yields a function that tells whether a feed has died, which is a fault of ours."""
    feeds = _Feeds(board, cluster, topics)
    threads = [threading.Thread(target=feeds.watch_cluster, daemon=True)] + [
        threading.Thread(target=feeds.keep_reading, args=[topic], daemon=True)
        for topic in feeds.readers
    ]
    for thread in threads:
        thread.start()
    try:
        yield lambda: not all(thread.is_alive() for thread in threads)
    finally:
        feeds.ended.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())


class _Feeds:
    def __init__(self, board: Board, cluster: Cluster, topics: GroupTopics) -> None:
        self.board, self.cluster, self.topics = board, cluster, topics
        self.ended = threading.Event()
        self.readers = {
            topics.output: self._read_events,
            topics.traces: self._read_traces,
            topics.changelog: self._read_statuses,
        }
        self._partitions = dict.fromkeys(self.readers, 0)
        board.notify("cluster", "Connecting to Kafka.")

    def watch_cluster(self) -> None:
        """Readers wait in silence for an absent broker, and know nothing of new partitions."""
        admin = None
        while not self.ended.is_set():
            try:
                admin = admin or self._connect()
                self._warn("cluster", self._survey(admin))
            except (InputError, KafkaException) as error:
                self._warn("cluster", f"Kafka is away, so this may be out of date: {_cause(error)}")
                admin = None
            self.ended.wait(_CHECK_SECONDS)

    def keep_reading(self, topic: str) -> None:
        """From its beginning again after a failure, or a change in its partitions."""
        while not self.ended.wait(0.1):
            if partitions := self._partitions[topic]:
                self._read(topic, partitions)

    def _connect(self) -> AdminClient:
        self.cluster.partitions(self.topics.output)  # if this fails, its error names the mend
        return self.cluster.admin()

    def _survey(self, admin: AdminClient) -> str:
        admin.poll(0)  # renews its token
        found = admin.list_topics(timeout=_ANSWER_SECONDS).topics
        self._partitions = {t: len(found[t].partitions) if t in found else 0 for t in self.readers}
        if missing := [topic for topic in self.readers if not self._partitions[topic]]:
            return (
                f"Waiting for {', '.join(missing)}: start a worker, or check --topic, --group "
                "and the right to Describe."
            )
        return ""

    def _read(self, topic: str, partitions: int) -> None:
        retried = time.monotonic()

        def stopped() -> bool:
            if time.monotonic() > retried + _CHECK_SECONDS:  # it has not failed at once again
                self._warn(topic, "")
            return self.ended.is_set() or self._partitions[topic] != partitions

        try:
            self.readers[topic](stopped)
        except (InputError, KafkaException) as error:
            self._warn(topic, f"Cannot read {topic}: {_cause(error)}")
            self.ended.wait(_CHECK_SECONDS)

    def _read_events(self, stopped: Stopped) -> None:
        self.board.forget_events()
        self.board.notify("backlog", "Catching up with earlier events.")
        for message in catch_up(self.cluster, self.topics.output, stopped):
            if message is None:
                self.board.notify("backlog", "")
            elif event := read_event(message.value() or b""):
                self.board.add_event(event)

    def _read_traces(self, stopped: Stopped) -> None:
        for message in follow(self.cluster, self.topics.traces, stopped):
            if trace := read_trace(message.value() or b""):
                self.board.add_rows(*trace)

    def _read_statuses(self, stopped: Stopped) -> None:
        self.board.forget_statuses()
        for asset, status in follow_statuses(self.cluster, self.topics, stopped):
            self.board.add_status(asset, status)

    def _warn(self, about: str, notice: str) -> None:
        if self.board.notify(about, notice) and notice:
            log.warning("%s", notice)


def _cause(error: InputError | KafkaException) -> str:
    return str(error if isinstance(error, InputError) else error.args[0].str())
