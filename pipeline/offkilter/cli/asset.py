"""`offkilter asset`."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import Argument, Option

from offkilter.cli.connection import connecting
from offkilter.cli.operate import WAIT_SECONDS, Group, Wait, commander, tell
from offkilter.cli.output import printable
from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster

if TYPE_CHECKING:
    from offkilter.engine.status import Status
    from offkilter.worker.commands import Action

Asset = Annotated[str, Argument(help="The asset's name.")]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST_MUTE_DAYS = 366


def _simple(action: "Action", description: str) -> Callable[..., None]:
    def command(
        asset: Asset, cluster: Cluster, group: Group = "offkilter", wait: Wait = WAIT_SECONDS
    ) -> None:
        tell(commander(cluster, group, wait).control(action, asset), f"{asset}: {action} done")

    command.__name__, command.__doc__ = action, description
    return connecting(command)


@connecting
def mute(
    asset: Asset,
    cluster: Cluster,
    length: Annotated[
        str, Option("--for", metavar="TIME", help="Such as 90m or 2d, from its latest reading.")
    ] = "8h",
    until: Annotated[
        str | None,
        Option(metavar="TIME", help="Or up to this ISO 8601 time; UTC if it has no zone."),
    ] = None,
    group: Group = "offkilter",
    wait: Wait = WAIT_SECONDS,
) -> None:
    """Score and learn nothing during a maintenance window. Open incidents stay open."""
    end, microseconds = _moment(until) if until else None, _duration(length)
    sender = commander(cluster, group, wait)
    if end is None and sender.find(asset).status.activity in ("silent", "stopped"):
        end = time.time_ns() // 1000 + microseconds  # its latest reading may be long past
    tell(sender.control("mute", asset, until=end, length=microseconds), f"{asset}: mute done")


@connecting
def status(
    cluster: Cluster,
    asset: Annotated[str | None, Argument(help="An asset's name; by default, all.")] = None,
    group: Group = "offkilter",
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Tell what each asset was doing at its latest event, command or checkpoint."""
    reader = commander(cluster, group)
    entries = reader.census.assets if asset is None else {asset: reader.find(asset)}
    for name, entry in sorted(entries.items()):
        served = reader.census.blueprints.get(entry.model)
        fields = {"asset": name, **_as_json(entry.status), "model": served and served.version}
        print(msgspec.json.encode(fields).decode() if as_json else printable(_line(**fields)))


def _as_json(status: "Status") -> dict[str, object]:
    from offkilter.data.columns import format_time

    fields = msgspec.structs.asdict(status)
    return fields | {
        k: format_time(fields[k]) for k in ("time", "muted_until") if fields[k] is not None
    }


def _line(**status: object) -> str:
    wording = {
        "muted_until": "until {}",
        "frozen": "frozen",
        "missing": "missing {}",
        "open": "open: {}",
        "time": "last row {}",
        "model": "model {}",
    }
    parts = [
        words.format(", ".join(value) if isinstance(value, list) else value)
        for name, words in wording.items()
        if (value := status[name])
    ]
    return "  ".join([str(status["asset"]), str(status["activity"]), *parts])


def _duration(text: str) -> int:
    if found := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhd])", text.strip().lower()):
        seconds = float(found[1]) * _SECONDS[found[2]]
        if 0 < seconds <= _LONGEST_MUTE_DAYS * _SECONDS["d"]:
            return round(seconds * 1e6)
    raise InputError(f"--for {text}: write a time such as 45s, 90m, 8h or 2d, of a year at most")


def _moment(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
        if not 1970 < moment.year < 3000:
            raise ValueError("no reading has such a time")
    except ValueError as error:
        raise InputError(f"--until {text}: write a time such as 2026-03-01T18:00+01:00") from error
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6)


COMMANDS = [
    status,
    _simple("accept", "Take the asset's present level for its normal, closing its shift."),
    _simple("freeze", "Stop the asset's learning. It is still scored."),
    _simple("unfreeze", "Let the asset learn again."),
    _simple("reset", "Forget what the asset has learned. Open incidents stay open."),
    mute,
    _simple("unmute", "End a maintenance window early."),
]
