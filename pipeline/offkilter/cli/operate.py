"""What `offkilter asset` and `offkilter model` share."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from offkilter.cli.output import printable
from offkilter.kafka.cluster import Cluster

if TYPE_CHECKING:
    from offkilter.worker.commander import Commander

Group = Annotated[str, Option(help="The workers' group, whose members share the input.")]
Wait = Annotated[float, Option(min=0, help="Seconds to wait for the workers to obey.")]
WAIT_SECONDS = 30


def commander(cluster: Cluster, group: str, wait: float = 0) -> "Commander":
    from offkilter.worker.commander import Commander

    return Commander(cluster, group, wait)


def tell(obeyed: bool, done: str) -> None:
    queued = "sent; no worker has reached it yet, and one will obey it in its turn"
    print(printable(done) if obeyed else queued)
