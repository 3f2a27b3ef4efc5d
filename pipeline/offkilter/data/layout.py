"""What a user says about a table, and the part that each of its columns plays."""

import codecs
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from offkilter.errors import InputError

DateOrder = Literal["dmy", "mdy", "ymd"]
Decimal = Literal["point", "comma"]
Warn = Callable[[str], None]

# In order of preference, without spaces or underscores.
USUAL_NAMES = {
    "time": ("timestamp", "datetime", "time", "ts"),
    "asset": ("asset", "device", "assetid", "deviceid"),
    "label": ("label", "anomaly", "isanomaly"),
    "sensor": (
        "sensor",
        "tag",
        "tagname",
        "sensorid",
        "metric",
        "signal",
        "variable",
        "field",
        "name",
    ),
    "value": ("value", "reading"),
    "quality": ("quality", "status"),
}


@dataclass(frozen=True)
class Layout:
    """What a user says about a table, where the table itself does not tell."""

    time_column: str | None = None
    asset_column: str | None = None
    label_column: str | None = None
    ignore: Sequence[str] = ()
    sensor_column: str | None = None
    value_column: str | None = None
    time_zone: str | None = None
    date_order: DateOrder | None = None
    time_format: str | None = None
    decimal: Decimal | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if isinstance(self.ignore, str):
            object.__setattr__(self, "ignore", [self.ignore])
        for name, kind in (("date_order", DateOrder), ("decimal", Decimal)):
            if getattr(self, name) not in (None, *get_args(kind)):
                raise InputError(f"{name} must be one of {', '.join(get_args(kind))}")
        try:
            codecs.lookup(self.encoding)
        except LookupError as error:
            raise InputError(
                f"--encoding {self.encoding!r} is not a name such as cp1252"
            ) from error

    def named(self, role: str) -> str | None:
        """The column that the user has named for a role."""
        return getattr(self, f"{role}_column", None)

    def ignores(self, name: str) -> bool:
        return fold(name) in map(fold, self.ignore)


def tidy(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip()


def fold(name: object) -> str:
    return tidy(name).casefold()


def match_names(wanted: Iterable[str], present: Collection[str]) -> dict[str, str]:
    """Pairs wanted names with present ones: exactly if possible, else in any letter case."""
    wanted = list(wanted)
    pairs = {name: name for name in wanted if name in present}
    spare = {fold(name): name for name in present if name not in pairs}
    for name in wanted:
        if name not in pairs and fold(name) in spare:
            pairs[name] = spare.pop(fold(name))
    return pairs


def usual_for(role: str, names: Iterable[str]) -> list[str]:
    """Those of `names` that usually play a role, the likeliest first."""
    bare = {name: re.sub(r"[ _@]", "", fold(name)) for name in names}
    return [name for usual in USUAL_NAMES[role] for name in bare if bare[name] == usual]


def find_role(role: str, names: Collection[str], layout: Layout) -> str | None:
    """The column that plays a role: the one that the user named, or one with a usual name."""
    if (chosen := layout.named(role)) is None:
        reserved = {fold(layout.named(other)) for other in USUAL_NAMES if layout.named(other)}
        return next((name for name in usual_for(role, names) if fold(name) not in reserved), None)
    if found := match_names([chosen], names):
        return found[chosen]
    raise InputError(f"--{role}-column {chosen!r} is not among the columns {listed(names)}")


def listed(names: Iterable[object], most: int = 8) -> str:
    """A few names for a one-line message."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
