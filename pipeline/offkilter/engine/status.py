"""What an asset is doing, for operators."""

from typing import Literal

import msgspec

Activity = Literal["scoring", "warming up", "stopped", "muted", "silent"]


class Status(msgspec.Struct, omit_defaults=True):
    activity: Activity
    time: int | None  # of its latest row, in microseconds since 1970
    missing: list[str] = []  # sensors that are absent, stuck or of bad quality
    frozen: bool = False  # an operator has stopped its learning
    muted_until: int | None = None
