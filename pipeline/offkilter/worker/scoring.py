"""The one thread that decodes and scores, so that the event loop stays free to answer."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from offkilter.data.samples import UnavailableError

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 2

Result = TypeVar("Result")


class ScoringThread:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "scoring")
        self._busy_since: float | None = None

    @property
    def busy_seconds(self) -> float:
        """How long the present piece of work has been running."""
        since = self._busy_since
        return 0 if since is None else time.monotonic() - since

    async def run(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Try again while the Schema Registry is away, so that an outage loses no reading."""
        loop = asyncio.get_running_loop()
        while True:
            try:
                return await loop.run_in_executor(self._executor, self._timed, work, arguments)
            except UnavailableError as error:
                log.warning("readings wait: %s", error)
                await asyncio.sleep(_PAUSE_SECONDS)

    def _timed(self, work: Callable[..., Result], arguments: tuple[object, ...]) -> Result:
        self._busy_since = time.monotonic()
        try:
            return work(*arguments)
        finally:
            self._busy_since = None
