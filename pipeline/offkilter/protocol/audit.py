"""The audit event that each command leaves on the events topic."""

from typing import Literal, cast

import msgspec

from offkilter.data.columns import format_time
from offkilter.protocol.commands import Command, ModelCommand
from offkilter.protocol.events import Time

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


class AuditData(msgspec.Struct):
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
    data: AuditData


def audit_event(command: Command, partition: int, detail: str, *, refused: bool = False) -> Audit:
    target = "model" if isinstance(command, ModelCommand) else "asset"
    return Audit(
        specversion="1.0",
        id=f"{command.id}-{partition}",
        source="/offkilter",
        type=cast(AuditType, f"offkilter.{target}.{'refused' if refused else command.done}"),
        subject=command.subject,
        time=format_time(command.time),
        data=AuditData(command.id, command.by, detail),
    )
