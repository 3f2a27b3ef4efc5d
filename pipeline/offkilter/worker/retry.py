"""An outage of the Schema Registry delays readings. It loses none."""

import asyncio
import logging
from collections.abc import Callable
from typing import TypeVar

from offkilter.data.samples import UnavailableError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_PAUSE_SECONDS = 2


async def when_available(work: Callable[[], Result]) -> Result:
    while True:
        try:
            return work()
        except UnavailableError as error:
            log.warning("readings wait: %s", error)
            await asyncio.sleep(_PAUSE_SECONDS)
