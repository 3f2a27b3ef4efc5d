"""`offkilter run`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from offkilter.cli.connection import connecting
from offkilter.kafka.cluster import EVENTS_TOPIC, READINGS_TOPIC, Cluster


@connecting
def run(
    model: Annotated[Path, Option(help="The model folder.")],
    cluster: Cluster,
    input: Annotated[str, Option(help="The topic of readings.")] = READINGS_TOPIC,
    output: Annotated[str, Option(help="The topic for events.")] = EVENTS_TOPIC,
    group: Annotated[str, Option(help="Workers of one group share the input.")] = "offkilter",
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to run ONNX.")] = "auto",
    http_port: Annotated[
        int | None,
        Option(min=0, max=65535, help="Serve /healthz and /readyz on loopback; 0 picks a port."),
    ] = None,
    checkpoint_seconds: Annotated[
        float, Option(min=0.05, help="The most work that a crash makes the next worker repeat.")
    ] = 30,
    session_seconds: Annotated[
        float, Option(min=1, max=90, help="A worker that is silent for this long is replaced.")
    ] = 10,
    max_assets: Annotated[
        int, Option(min=1, help="With this many in memory, new assets become dead letters.")
    ] = 100_000,
) -> None:
    """Score readings from Kafka and publish incidents, until stopped."""
    from offkilter.model.folder import read_folder
    from offkilter.worker.run import run_worker
    from offkilter.worker.settings import WorkerSettings

    settings = WorkerSettings(
        input, output, group, device, http_port, checkpoint_seconds, session_seconds, max_assets
    )
    run_worker(read_folder(model), settings, cluster)
