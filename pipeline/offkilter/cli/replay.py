"""`offkilter replay`."""

import logging
from typing import Annotated

from typer import Option

from offkilter.cli.connection import connecting
from offkilter.cli.options import Data, takes_layout
from offkilter.cli.output import progress_bar
from offkilter.data.layout import Layout
from offkilter.kafka.cluster import Cluster
from offkilter.protocol.topics import READINGS_TOPIC

log = logging.getLogger(__name__)


@takes_layout
@connecting
def replay(
    data: Data,
    layout: Layout,
    cluster: Cluster,
    topic: Annotated[str, Option(help="The topic of readings.")] = READINGS_TOPIC,
    speed: Annotated[
        float, Option(min=0, help="Times the data's own pace. 0 is as fast as possible.")
    ] = 0,
) -> None:
    """Produce files as readings, in time order."""
    from offkilter.data.files import read_files
    from offkilter.kafka.replay import replay_readings

    readings = read_files(data, layout)
    with progress_bar("Producing", len(readings)) as advance:
        replay_readings(cluster, topic, readings, speed, advance)
    log.info(
        "produced %d readings of %d asset(s) to %s", len(readings), len(readings.assets), topic
    )
