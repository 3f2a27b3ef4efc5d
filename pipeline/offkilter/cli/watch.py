"""`offkilter watch`."""

import json
import logging
import time
from typing import Annotated

from typer import Option

from offkilter.cli.options import Brokers
from offkilter.cli.output import event_line
from offkilter.kafka.cluster import EVENTS_TOPIC, Cluster
from offkilter.kafka.follow import follow

log = logging.getLogger(__name__)


def watch(
    brokers: Brokers,
    topic: Annotated[str, Option(help="The topic of events.")] = EVENTS_TOPIC,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print the topic's events, and then new ones as they come."""
    cluster = Cluster(brokers)
    if not cluster.partitions(topic):
        log.info("waiting for a worker to create the topic %s", topic)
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
