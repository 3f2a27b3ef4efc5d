"""What `offkilter asset` and `offkilter model` share."""

from typing import Annotated

from typer import Option

from offkilter.cli.output import printable

Group = Annotated[str, Option(help="The workers' group, whose members share the input.")]
Wait = Annotated[float, Option(min=0, help="Seconds to wait for the workers to obey.")]
WAIT_SECONDS = 30


def tell(was_done: bool, done: str) -> None:
    queued = "sent; no worker has reached it yet, and one will obey it in its turn"
    print(printable(done) if was_done else queued)
