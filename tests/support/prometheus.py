"""A real Prometheus on loopback."""

import struct
from contextlib import contextmanager

import cramjam
import requests
import yaml

from tests.support.broker import free_port
from tests.support.programs import program, running, wait_for_answer


class Prometheus:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"

    def get(self, path, **parameters):
        answer = requests.get(f"http://{self.address}/api/v1/{path}", parameters).json()
        assert answer["status"] == "success", (parameters, answer)
        return answer["data"]

    def query(self, expression, **parameters):
        return self.get("query", query=expression, **parameters)["result"]

    def rules(self):
        return [rule for group in self.get("rules")["groups"] for rule in group["rules"]]

    def write(self, labels, samples):
        """Add a series of (seconds, value), as the protobuf message of remote write."""
        series = b"".join(
            _nested(1, _nested(1, name.encode()) + _nested(2, value.encode()))
            for name, value in sorted(labels.items())
        ) + b"".join(
            _nested(2, b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(seconds * 1000))
            for seconds, value in samples
        )
        packed = bytes(cramjam.snappy.compress_raw(_nested(1, series)))
        requests.post(f"http://{self.address}/api/v1/write", packed).raise_for_status()


@contextmanager
def prometheus(folder, config):
    server = Prometheus()
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = [
        *(program("prometheus"), f"--web.listen-address={server.address}"),
        "--web.enable-remote-write-receiver",
    ]
    with running(command, folder / "prometheus.log", cwd=folder) as process:
        wait_for_answer(process, f"http://{server.address}/-/ready")
        yield server


def _nested(field, content):
    return bytes([field << 3 | 2]) + _varint(len(content)) + content


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
