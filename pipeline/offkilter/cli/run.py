"""`offkilter run`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import offkilter
from offkilter.cli.options import Brokers
from offkilter.kafka.cluster import EVENTS_TOPIC, READINGS_TOPIC, Cluster


def run(
    model: Annotated[Path, Option(help="The model folder.")],
    brokers: Brokers,
    input: Annotated[str, Option(help="The topic of readings.")] = READINGS_TOPIC,
    output: Annotated[str, Option(help="The topic for events.")] = EVENTS_TOPIC,
    group: Annotated[str, Option(help="Workers of one group share the input.")] = "offkilter",
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to run ONNX.")] = "auto",
    http_port: Annotated[
        int | None,
        Option(min=0, max=65535, help="Serve /healthz and /readyz on loopback; 0 picks a port."),
    ] = None,
) -> None:
    """Score readings from Kafka and publish incidents, until stopped."""
    from offkilter.worker.run import run_worker
    from offkilter.worker.settings import WorkerSettings

    settings = WorkerSettings(input, output, group, device, http_port)
    run_worker(offkilter.load(model).trained, settings, Cluster(brokers))
