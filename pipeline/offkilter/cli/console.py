"""`offkilter console`."""

import logging
import signal
import time
from contextlib import suppress
from typing import Annotated

from typer import Option

from offkilter.cli.connection import connecting
from offkilter.kafka.cluster import Cluster
from offkilter.protocol.topics import EVENTS_TOPIC, GroupTopics

log = logging.getLogger(__name__)

Port = Annotated[int, Option(min=0, max=65535, help="The console's port; 0 picks one.")]


@connecting
def console(
    cluster: Cluster,
    topic: Annotated[str, Option(help="The topic of events.")] = EVENTS_TOPIC,
    group: Annotated[str, Option(help="The workers' group. It is not joined.")] = "offkilter",
    host: Annotated[str, Option(help="Where to listen. There is no login.")] = "127.0.0.1",
    port: Port = 8050,
) -> None:
    """Serve a read-only web page of the fleet and its incidents, until stopped."""
    from offkilter.console.server import open_console

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    topics = GroupTopics(group, topic)
    with suppress(KeyboardInterrupt), open_console(cluster, topics, host, port) as address:
        log.info("console at %s", address)
        wait_for_interrupt()


def wait_for_interrupt() -> None:
    while True:
        time.sleep(1)  # a wait on a lock would miss Ctrl-C, since polars has such calls restart
