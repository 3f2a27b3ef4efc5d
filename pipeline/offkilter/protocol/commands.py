"""An operator's commands.

A command is a record among the readings, marked by a header. It therefore has an offset, and takes
effect between the same two readings however often a crash makes a worker read them again.
"""

from typing import Annotated, ClassVar

import msgspec

from offkilter.data.samples import Consumed

HEADER = "offkilter-command"  # Its value is the group that the command is for.

Microseconds = Annotated[int, msgspec.Meta(ge=0, lt=10**17)]


class BaseCommand(
    msgspec.Struct, tag_field="action", tag=str.lower, kw_only=True, omit_defaults=True
):
    """On the wire, `action` is the name of the class in lower case."""

    done: ClassVar[str]  # This ends the type of its audit event.

    id: str
    subject: str  # An asset's name or, for a model, a pattern of names.
    by: str
    time: Microseconds


class Accept(BaseCommand):
    done = "accepted"


class Freeze(BaseCommand):
    done = "frozen"


class Unfreeze(BaseCommand):
    done = "unfrozen"


class Reset(BaseCommand):
    done = "reset"


class Mute(BaseCommand):
    """It lasts `until` a time, or else for a `length` from the asset's latest reading."""

    done = "muted"

    until: Microseconds | None = None
    length: Microseconds = 0


class Unmute(BaseCommand):
    done = "unmuted"


class Promote(BaseCommand):
    done = "promoted"

    version: str


class Rollback(BaseCommand):
    done = "rolled_back"

    version: str


AssetCommand = Accept | Freeze | Unfreeze | Reset | Mute | Unmute
ModelCommand = Promote | Rollback
Command = AssetCommand | ModelCommand

_decoder: msgspec.json.Decoder[Command] = msgspec.json.Decoder(Command)


def target_group(record: Consumed) -> bytes | None:
    """Return the group that a command is for, or None if the record is not a command."""
    return next((value or b"" for name, value in record.headers if name == HEADER), None)


def decode_command(record: Consumed) -> Command:
    """Raises ValueError if the record holds no valid command."""
    return _decoder.decode(record.value or b"")
