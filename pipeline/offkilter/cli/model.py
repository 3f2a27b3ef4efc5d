"""`offkilter model`."""

from collections import Counter
from typing import Annotated

from typer import Argument, Option

from offkilter.cli.connection import connecting
from offkilter.cli.operate import WAIT_SECONDS, Group, Wait, tell
from offkilter.cli.output import printable
from offkilter.control.client import ControlClient
from offkilter.kafka.cluster import Cluster


@connecting
def show(cluster: Cluster, group: Group = "offkilter") -> None:
    """List the group's models, the one that takes precedence first."""
    client = ControlClient(cluster, group)
    view, progress = client.read_all(), client.any_progress()
    detectors = {schema.version: schema.detector for schema in view.schemas.values()}
    counts = Counter(map(client.version_of, view.assets.values()))
    for how, rollouts in ("promoted", progress.promoted[::-1]), ("started with", progress.routes):
        for pattern, version in rollouts:
            name = f"{detectors.get(version, '')} {version}".strip()
            print(printable(f"{name}  for {pattern}  {how}  holds {counts[version]} asset(s)"))


@connecting
def promote(
    model: Annotated[str, Argument(help="The model's folder or URI.")],
    cluster: Cluster,
    assets: Annotated[str, Option(metavar="PATTERN", help="Such as pump-*.")] = "*",
    group: Group = "offkilter",
    wait: Wait = WAIT_SECONDS,
) -> None:
    """Have running workers take a new model. Windows and open incidents carry over."""
    from offkilter.engine.smoke_test import smoke_test
    from offkilter.model.location import load_model

    trained = load_model(model)
    smoke_test(trained, "cpu")
    client = ControlClient(cluster, group, wait)
    was_done = client.promote(assets, trained.version, trained.sensors, trained.files)
    tell(was_done, f"{trained.detector} {trained.version} serves {assets}")


@connecting
def rollback(
    cluster: Cluster,
    assets: Annotated[
        str | None, Option(metavar="PATTERN", help="That of the promotion; by default the latest.")
    ] = None,
    group: Group = "offkilter",
    wait: Wait = WAIT_SECONDS,
) -> None:
    """Undo a promotion, so that its assets go back to the model that they had."""
    client = ControlClient(cluster, group, wait)
    rollout = client.latest_promotion(assets)
    tell(client.roll_back(rollout), f"{rollout.version} no longer serves {rollout.pattern}")


COMMANDS = [show, promote, rollback]
