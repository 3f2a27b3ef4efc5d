"""`offkilter replay`."""

import logging
from typing import Annotated

from typer import Option

from offkilter.cli.options import AssetColumn, Brokers, Data, Ignore, LabelColumn, TimeColumn
from offkilter.cli.output import progress_bar
from offkilter.kafka.cluster import READINGS_TOPIC, Cluster

log = logging.getLogger(__name__)


def replay(
    data: Data,
    brokers: Brokers,
    topic: Annotated[str, Option(help="The topic of readings.")] = READINGS_TOPIC,
    speed: Annotated[
        float, Option(min=0, help="Times the data's own pace. 0 is as fast as possible.")
    ] = 0,
    time_column: TimeColumn = None,
    asset_column: AssetColumn = None,
    label_column: LabelColumn = None,
    ignore: Ignore = None,
) -> None:
    """Produce files as readings, in time order."""
    from offkilter.kafka.replay import replay_readings
    from offkilter.readings.files import read_files
    from offkilter.readings.frames import Layout

    readings = read_files(data, Layout(time_column, asset_column, label_column, ignore or ()))
    with progress_bar("Producing", len(readings)) as advance:
        replay_readings(Cluster(brokers), topic, readings, speed, advance)
    log.info(
        "produced %d readings of %d asset(s) to %s", len(readings), len(readings.assets), topic
    )
