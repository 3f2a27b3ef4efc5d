"""Results go to stdout; progress and logs go to stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar. It shows only in a terminal or a notebook."""
    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=hidden, redirect_stdout=False) as bars:
        bar = bars.add_task(description, total=total)
        yield lambda steps: bars.advance(bar, steps)


def event_line(event: dict[str, Any]) -> str:
    """An event, for people."""
    data, action = event["data"], event["type"].rpartition(".")[2]
    sensors = ", ".join(
        f"{sensor['name']} {'missing' if sensor['actual'] is None else sensor['actual']} "
        f"(expected {sensor['expected']})"
        for sensor in data["sensors"][:3]
    )
    line = (
        f"{event['time']}  {event['subject']}  {data['kind']} {action}  "
        f"score {data['score']:g}  {sensors}"
    )
    # Names come from producers, who must not be able to send escape codes to a terminal.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
