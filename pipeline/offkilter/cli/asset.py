"""`offkilter asset`."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from typer import Argument, Option

from offkilter.cli.connection import connecting
from offkilter.cli.operate import WAIT_SECONDS, Group, Wait, tell
from offkilter.cli.output import printable
from offkilter.control.client import ControlClient, new_command
from offkilter.data.columns import format_time
from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster
from offkilter.protocol.commands import Accept, AssetCommand, Freeze, Mute, Reset, Unfreeze, Unmute
from offkilter.protocol.status import Status

Asset = Annotated[str, Argument(help="The asset's name.")]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST_MUTE_DAYS = 366


def _simple(kind: type[AssetCommand], description: str) -> Callable[..., None]:
    action = kind.__name__.lower()

    def command(
        asset: Asset, cluster: Cluster, group: Group = "offkilter", wait: Wait = WAIT_SECONDS
    ) -> None:
        was_done = ControlClient(cluster, group, wait).send_to_asset(new_command(kind, asset))
        tell(was_done, f"{asset}: {action} done")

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
    client = ControlClient(cluster, group, wait)
    if end is None and client.find(asset).status.activity in ("silent", "stopped"):
        end = time.time_ns() // 1000 + microseconds  # its latest reading may be long past
    command = new_command(Mute, asset, until=end, length=microseconds)
    tell(client.send_to_asset(command), f"{asset}: mute done")


@connecting
def status(
    cluster: Cluster,
    asset: Annotated[str | None, Argument(help="An asset's name; by default, all.")] = None,
    group: Group = "offkilter",
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Tell what each asset was doing at its latest event, command or checkpoint."""
    client = ControlClient(cluster, group)
    entries = client.read_all().assets if asset is None else {asset: client.find(asset)}
    for name, entry in sorted(entries.items()):
        fields = {"asset": name, **_as_json(entry.status), "model": client.version_of(entry)}
        print(msgspec.json.encode(fields).decode() if as_json else printable(_line(**fields)))


def _as_json(status: Status) -> dict[str, object]:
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
    _simple(Accept, "Take the asset's present level for its normal, closing its shift."),
    _simple(Freeze, "Stop the asset's learning. It is still scored."),
    _simple(Unfreeze, "Let the asset learn again."),
    _simple(Reset, "Forget what the asset has learned. Open incidents stay open."),
    mute,
    _simple(Unmute, "End a maintenance window early."),
]
