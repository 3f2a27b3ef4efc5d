"""The Faust table that holds each asset's window and incidents."""

from typing import Any

import faust

from offkilter.runtime.store import SqliteStore


class StateTable(faust.Table[str, bytes]):
    """A table over a `SqliteStore`, which keeps its writes for their partition's transaction.

    Faust's own table would send each write to the changelog at once, and outside any transaction.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.store = self.data.data = SqliteStore(self.changelog_topic.get_topic_name())

    def on_key_set(self, key: str, value: bytes | None) -> None:
        """Send nothing."""

    def on_key_del(self, key: str) -> None:
        """Send nothing."""
