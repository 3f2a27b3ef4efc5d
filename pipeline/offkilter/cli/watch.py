"""`offkilter watch`."""

import json
import logging
import time
from typing import Annotated

from typer import Option

from offkilter.cli.connection import connecting
from offkilter.cli.output import event_line
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.follow import follow
from offkilter.protocol.topics import EVENTS_TOPIC

log = logging.getLogger(__name__)


@connecting
def watch(
    cluster: Cluster,
    topic: Annotated[str, Option(help="The topic of events.")] = EVENTS_TOPIC,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print the topic's events, and then new ones as they come."""
    if not cluster.partitions(topic):
        log.info("waiting for the topic %s: it is missing, or you may not Describe it", topic)
        while not cluster.partitions(topic):
            time.sleep(1)
    for message in follow(cluster, topic):
        try:
            event = json.loads(message.value() or b"")
            line = event_line(event)
        except (ValueError, LookupError, TypeError, AttributeError):
            log.warning(
                "partition %s offset %s is not an event", message.partition(), message.offset()
            )
        else:
            print(json.dumps(event) if as_json else line, flush=True)
