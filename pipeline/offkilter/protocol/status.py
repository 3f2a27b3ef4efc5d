"""What an asset is doing, for operators."""

from typing import Literal

import msgspec

Activity = Literal["scoring", "warming up", "stopped", "muted", "silent"]


class Status(msgspec.Struct, omit_defaults=True):
    """Stored with each asset's state. Times are microseconds since 1970."""

    activity: Activity
    time: int | None  # The time of its latest row.
    missing: list[str] = []  # These sensors are absent, stuck or of bad quality.
    frozen: bool = False  # An operator has stopped its learning.
    muted_until: int | None = None
    open: list[str] = []  # It has an open incident of each of these kinds.
