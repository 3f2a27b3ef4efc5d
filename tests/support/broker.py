"""A real Apache Kafka broker on loopback. To start one by hand: python -m tests.support.broker"""

import hashlib
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.waiting import wait_until

POM = Path(__file__).with_name("kafka-jars.xml")
IMAGE = "apache/kafka:4.2.1"


class NoBrokerError(Exception):
    """This machine can run Kafka neither in Docker nor from its jars."""


@contextmanager
def apache_kafka():
    """Yields the address of a new broker, in Docker where an engine runs."""
    port = free_port()
    with (_in_docker if _docker_runs() else _from_jars)(port):
        address = f"127.0.0.1:{port}"
        wait_until(lambda: _answers(address), "Kafka to start", timeout=180)
        yield address


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _settings(port, host):
    controller = f"127.0.0.1:{free_port()}"
    return {
        "node.id": 1,
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://{host}:{port},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": 0,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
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
    for name, value in _settings(port, host="").items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", str(value))
    return container


@contextmanager
def _from_jars(port):
    java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", f"{_jars()}/*"]
    with tempfile.TemporaryDirectory(prefix="kafka-") as folder:
        properties = Path(folder, "server.properties")
        settings = _settings(port, "127.0.0.1") | {"log.dirs": f"{folder}/data"}
        properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        storage = ["kafka.tools.StorageTool", "format", "-t", "offkilter-test-cluster"]
        subprocess.run([*java, *storage, "-c", properties], check=True, capture_output=True)
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
        with subprocess.Popen([*java, quiet, "kafka.Kafka", properties]) as broker:
            try:
                yield
            finally:
                broker.kill()


def _jars():
    if not (shutil.which("java") and shutil.which("mvn")):
        raise NoBrokerError("Apache Kafka needs a Docker engine, or Java 17 and Maven")
    digest = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    folder = Path.home() / ".cache" / "offkilter" / f"kafka-{digest}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        copy = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", POM, *copy], check=True)
        partial.rename(folder)
    return folder


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), apache_kafka() as brokers:
        print(brokers, flush=True)
        signal.pause()
