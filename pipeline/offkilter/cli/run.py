"""`offkilter run`."""

from typing import Annotated, Literal

from typer import Option

from offkilter.cli.connection import connecting
from offkilter.cli.operate import Group
from offkilter.cli.shape import takes_shape
from offkilter.errors import InputError
from offkilter.formats.shape import Shape
from offkilter.kafka.cluster import Cluster
from offkilter.protocol.topics import EVENTS_TOPIC, READINGS_TOPIC

_REKEY_HELP = "Pass readings through a topic keyed by asset. By default, if their format needs it."


@takes_shape
@connecting
def run(
    cluster: Cluster,
    shape: Shape,
    model: Annotated[
        str | None, Option(help="The folder or URI of the model for assets with no --route.")
    ] = None,
    route: Annotated[
        list[str] | None,
        Option(metavar="PATTERN=MODEL", help="The model for assets such as pump-*. Repeatable."),
    ] = None,
    input: Annotated[
        list[str] | None,
        Option(help="A topic of readings. Repeatable.", show_default=READINGS_TOPIC),
    ] = None,
    output: Annotated[str, Option(help="The topic for events.")] = EVENTS_TOPIC,
    scores_topic: Annotated[str | None, Option(help="A topic for every row's score.")] = None,
    group: Group = "offkilter",
    rekey: Annotated[bool | None, Option(help=_REKEY_HELP)] = None,
    grace_seconds: Annotated[
        float | None, Option(min=0, max=1e9, help="How far out of order a reading may come.")
    ] = None,
    silence_seconds: Annotated[
        float | None, Option(min=1, max=1e9, help="An asset that is quiet for this long is silent.")
    ] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to run ONNX.")] = "auto",
    http_host: Annotated[str, Option(help="The address for --http-port.")] = "127.0.0.1",
    http_port: Annotated[
        int | None,
        Option(min=0, max=65535, help="Serve /healthz, /readyz and /metrics; 0 picks a port."),
    ] = None,
    log_format: Annotated[Literal["text", "json"], Option(help="Of stderr.")] = "text",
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
    if log_format == "json":
        from offkilter.worker.logs import use_json_logs

        use_json_logs()
    locations = [_parse_route(text) for text in route or ()] + ([("*", model)] if model else [])
    if not locations:
        raise InputError("there is no model: give --model, or --route")

    from offkilter.model.location import load_model
    from offkilter.runtime.models import Route
    from offkilter.runtime.settings import WorkerSettings
    from offkilter.worker.run import run_worker

    settings = WorkerSettings(
        input=",".join(input or [READINGS_TOPIC]),
        output=output,
        group=group,
        shape=shape,
        rekey=rekey,
        scores=scores_topic,
        device=device,
        http_host=http_host,
        http_port=http_port,
        grace_seconds=grace_seconds,
        silence_seconds=silence_seconds,
        checkpoint_seconds=checkpoint_seconds,
        session_seconds=session_seconds,
        max_assets=max_assets,
    )
    if rekey is False and settings.rekeys:
        raise InputError("several input topics are always re-keyed: leave out --no-rekey")
    run_worker([Route(pattern, load_model(at)) for pattern, at in locations], settings, cluster)


def _parse_route(text: str) -> tuple[str, str]:
    pattern, _, location = (part.strip() for part in text.partition("="))
    if not (pattern and location):
        raise InputError(f"--route {text}: write PATTERN=MODEL, such as 'pump-*=models/pump'")
    return pattern, location
