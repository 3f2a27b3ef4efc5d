"""A real Apache Kafka broker on loopback. To start one by hand: python -m tests.support.broker"""

import hashlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.waiting import wait_until

POM = Path(__file__).with_name("kafka-jars.xml")
IMAGE = "apache/kafka:4.2.1"
QUICK_START = ["-XX:TieredStopAtLevel=1"]  # for a broker that lives only seconds

_ports = itertools.count(20_000 + os.getpid() % 120 * 100)


class NoBrokerError(Exception):
    """This machine can run Kafka neither in Docker nor from its jars."""


@contextmanager
def apache_kafka():
    """Yields the address of a new broker, in Docker where an engine runs."""
    if _docker_runs():
        port = free_port()
        with _in_docker(port):
            wait_until(lambda: _answers(f"127.0.0.1:{port}"), "Kafka to start", timeout=180)
            yield f"127.0.0.1:{port}"
    else:
        with Nodes() as nodes:
            yield nodes.address


class Nodes(AbstractContextManager):
    """A cluster run from the jars, whose nodes can be killed and started again on their disks."""

    def __init__(self, count=1, settings=None, listeners=(), java_options=()):
        """`listeners` are more for a single node, such as `SSL://127.0.0.1:9093`."""
        self._java = ["java", "-Xmx1g", "-XX:+UseSerialGC", *java_options, "-cp", f"{_jars()}/*"]
        self._folder = tempfile.TemporaryDirectory(prefix="kafka-")
        self._running = {}
        self._ports = {node: free_port() for node in range(1, count + 1)}
        self.address = ",".join(f"127.0.0.1:{port}" for port in self._ports.values())
        controllers = {node: free_port() for node in self._ports}
        for node, port in self._ports.items():
            own = _settings(node, port, controllers, "127.0.0.1") | (settings or {})
            own["log.dirs"] = f"{self._folder.name}/data-{node}"
            for name in ("listeners", "advertised.listeners"):
                own[name] = ",".join([own[name], *listeners])
            self._properties(node).write_text("".join(f"{k}={v}\n" for k, v in own.items()))

    def __enter__(self):
        storage = [*self._java, "kafka.tools.StorageTool", "format", "-t", "offkilter-test-cluster"]
        try:
            for node in self._ports:
                command = [*storage, "-c", self._properties(node)]
                formatted = subprocess.run(command, capture_output=True, text=True)
                assert formatted.returncode == 0, formatted.stderr[-2000:]
            self.start(*self._ports)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in list(self._running):
            self.kill(node)
        self._folder.cleanup()

    def start(self, *nodes):
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
        for node in nodes:
            command = [*self._java, quiet, "kafka.Kafka", self._properties(node)]
            self._running[node] = subprocess.Popen(command)

        def all_serve():
            assert all(process.poll() is None for process in self._running.values())
            return all(
                set(_answers(f"127.0.0.1:{self._ports[node]}") or ()) >= set(self._running)
                for node in nodes
            )

        wait_until(all_serve, "Kafka to start", timeout=300)

    def kill(self, node):
        process = self._running.pop(node)
        process.kill()
        process.wait()

    def _properties(self, node):
        return Path(self._folder.name, f"{node}.properties")


def free_port():
    """Below the ports that the system hands to clients, one of which might take it meanwhile."""
    while True:
        port = next(_ports)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def _settings(node, port, controllers, host):
    copies = len(controllers)
    return {
        "node.id": node,
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://{host}:{port},CONTROLLER://127.0.0.1:{controllers[node]}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{p}" for n, p in controllers.items()),
        "auto.create.topics.enable": "false",
        "default.replication.factor": copies,
        "min.insync.replicas": min(copies, 2),
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "log.cleaner.backoff.ms": 500,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": copies,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": copies,
        "transaction.state.log.min.isr": min(copies, 2),
    }


def _answers(address):
    admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
    with suppress(KafkaException):
        return admin.list_topics(timeout=1).brokers


def _docker_runs():
    return (
        shutil.which("docker")
        and subprocess.run(["docker", "info"], capture_output=True).returncode == 0
    )


def _in_docker(port):
    from testcontainers.core.container import DockerContainer

    container = DockerContainer(IMAGE).with_bind_ports(port, ("127.0.0.1", port))
    for name, value in _settings(1, port, {1: free_port()}, host="").items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", str(value))
    return container


def _jars():
    if not (shutil.which("java") and shutil.which("mvn")):
        raise NoBrokerError("Apache Kafka needs a Docker engine, or Java 17 and Maven")
    digest = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    folder = Path.home() / ".cache" / "offkilter" / f"kafka-{digest}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        copy = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
        maven = ["mvn", "--quiet", "--batch-mode", "--file", POM, *copy]
        subprocess.run(maven, check=True, stdout=sys.__stderr__)  # stdout is for the address
        partial.rename(folder)
    return folder


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), apache_kafka() as brokers:
        print(brokers, flush=True)
        signal.pause()
