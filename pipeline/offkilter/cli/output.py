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
    start = f"{event['time']}  {event['subject']}"
    if not event["type"].startswith("offkilter.incident."):
        return printable(f"{start}  {action.replace('_', ' ')} by {data['by']}: {data['detail']}")
    cause = data.get("cause")
    if cause == "silent":
        return printable(f"{start}  data {action}  silent since {data['started']}")
    sensors = ", ".join(
        f"{sensor['name']} {cause or _or_missing(sensor['actual'])} (expected {sensor['expected']})"
        for sensor in data["sensors"][:3]
    )
    return printable(f"{start}  {data['kind']} {action}  score {data['score']:g}  {sensors}")


def _or_missing(value: float | None) -> str:
    return "missing" if value is None else str(value)


def printable(line: str) -> str:
    """Names come from producers, who must not be able to send escape codes to a terminal."""
    return (
        line
        if line.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
    )
