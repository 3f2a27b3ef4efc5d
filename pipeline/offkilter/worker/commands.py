"""An operator's commands, which travel among the readings, and the audit events that they leave."""

from typing import Literal

import msgspec

from offkilter.data.columns import format_time
from offkilter.data.samples import Consumed
from offkilter.engine.events import Time

HEADER = "offkilter-command"  # its value is the group that is to obey

Action = Literal["accept", "freeze", "unfreeze", "reset", "mute", "unmute", "promote", "rollback"]
AuditType = Literal[
    "offkilter.asset.accepted",
    "offkilter.asset.frozen",
    "offkilter.asset.unfrozen",
    "offkilter.asset.reset",
    "offkilter.asset.muted",
    "offkilter.asset.unmuted",
    "offkilter.asset.refused",
    "offkilter.model.promoted",
    "offkilter.model.rolled_back",
    "offkilter.model.refused",
]
_DONE: dict[Action, AuditType] = {
    "accept": "offkilter.asset.accepted",
    "freeze": "offkilter.asset.frozen",
    "unfreeze": "offkilter.asset.unfrozen",
    "reset": "offkilter.asset.reset",
    "mute": "offkilter.asset.muted",
    "unmute": "offkilter.asset.unmuted",
    "promote": "offkilter.model.promoted",
    "rollback": "offkilter.model.rolled_back",
}


class Command(msgspec.Struct, omit_defaults=True):
    """Times are microseconds since 1970."""

    id: str
    action: Action
    subject: str  # an asset, or for a model a pattern of assets
    by: str
    time: int
    until: int | None = None  # the end of a mute
    length: int = 0  # or how long it lasts, from the asset's latest reading
    version: str = ""  # of the model

    @property
    def is_rollout(self) -> bool:
        return self.action in ("promote", "rollback")


class Deed(msgspec.Struct):
    """`by` is the name that the command gave, and is not checked."""

    command: str
    by: str
    detail: str


class Audit(msgspec.Struct):
    """A CloudEvent in structured JSON. `time` is when the command was given."""

    specversion: Literal["1.0"]
    id: str
    source: Literal["/offkilter"]
    type: AuditType
    subject: str
    time: Time
    data: Deed


def addressee(record: Consumed) -> bytes | None:
    """The group that a command is for. None if the record is no command."""
    return next((value or b"" for name, value in record.headers if name == HEADER), None)


def read_command(record: Consumed) -> Command:
    """Raises ValueError if it is none that can be obeyed."""
    command = msgspec.json.decode(record.value or b"", type=Command)
    if not all(0 <= time < 1e17 for time in (command.time, command.until or 0, command.length)):
        raise ValueError("the command has an impossible time")
    return command


def audit(command: Command, partition: int, detail: str, *, refused: bool = False) -> Audit:
    kind = _DONE[command.action]
    if refused:
        kind = "offkilter.model.refused" if command.is_rollout else "offkilter.asset.refused"
    return Audit(
        specversion="1.0",
        id=f"{command.id}-{partition}",
        source="/offkilter",
        type=kind,
        subject=command.subject,
        time=format_time(command.time),
        data=Deed(command.id, command.by, detail),
    )
