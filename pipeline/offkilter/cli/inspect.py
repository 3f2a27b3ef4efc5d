"""`offkilter inspect`."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from offkilter.cli.connection import may_connect
from offkilter.cli.options import takes_layout
from offkilter.cli.shape import takes_shape
from offkilter.data.layout import Layout
from offkilter.errors import InputError
from offkilter.formats.shape import Shape
from offkilter.kafka.cluster import Cluster
from offkilter.protocol.topics import READINGS_TOPIC


@takes_shape
@may_connect
@takes_layout
def inspect(
    layout: Layout,
    shape: Shape,
    connect: Callable[[], Cluster],
    data: Annotated[
        list[Path] | None, Argument(help="Data files. With none, the topic is sampled.")
    ] = None,
    topic: Annotated[str, Option(help="The topic of readings.")] = READINGS_TOPIC,
    records: Annotated[
        int, Option(min=1, max=1_000_000, help="How many of its latest records to read.")
    ] = 10_000,
    show: Annotated[int, Option(min=1, help="The most rows in a table.")] = 20,
) -> None:
    """Show how files or a topic are understood. Commits nothing."""
    lines = (
        _of_files(data, layout, show) if data else _of_topic(connect(), topic, shape, records, show)
    )
    page = "\n".join(lines).encode(sys.stdout.encoding, "backslashreplace")
    print(page.decode(sys.stdout.encoding))


def _of_files(data: list[Path], layout: Layout, show: int) -> Iterator[str]:
    from offkilter.cli.findings import survey_lines
    from offkilter.data.files import read_files
    from offkilter.data.survey import survey_readings

    readings = read_files(data, layout)
    labelled = "" if readings.labels is None else f", {readings.labels.sum():,} labelled as faults"
    yield f"{len(readings):,} rows{labelled}"
    yield from survey_lines(survey_readings(readings), show)


def _of_topic(cluster: Cluster, topic: str, shape: Shape, most: int, show: int) -> Iterator[str]:
    from offkilter.cli.findings import record_lines, refusal_lines, survey_lines
    from offkilter.data.samples import UnavailableError
    from offkilter.data.survey import survey_samples
    from offkilter.formats.decoders import decoder
    from offkilter.kafka.sample import latest_records
    from offkilter.protocol.commands import target_group

    if not cluster.brokers:
        raise InputError("there is nothing to inspect: name data files, or give --brokers")
    records = [r for r in latest_records(cluster, topic, most) if target_group(r) is None]
    try:
        decoded = decoder(shape, None)(records)
    except UnavailableError as error:
        raise InputError(str(error)) from error
    yield from record_lines(records, decoded, shape.keyed_by_asset)
    if len(decoded.samples):
        yield from survey_lines(survey_samples(decoded.samples), show)
    yield from refusal_lines(records, decoded.refused, show)
    if decoded.refused and not len(decoded.samples) and shape == Shape():
        yield "\nThese are not default messages: say what they are, with --format"
