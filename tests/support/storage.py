"""An S3 server on loopback, over a folder whose subfolders are its buckets."""

import socket
from contextlib import contextmanager, suppress

from tests.support.broker import free_port
from tests.support.programs import program, running
from tests.support.waiting import wait_until


@contextmanager
def s3_server(folder):
    """Yields the variables by which a client finds it, and looks nowhere else for credentials."""
    port, buckets = free_port(), folder / "buckets"
    (buckets / "models").mkdir(parents=True, exist_ok=True)
    command = [program("rclone"), "serve", "s3", buckets, f"--addr=127.0.0.1:{port}", "--config="]

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with running([*command, "--auth-key=dummy-id,dummy-secret"], folder / "s3.log"):
        wait_until(listens, "the S3 server to start")
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "dummy-id",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
