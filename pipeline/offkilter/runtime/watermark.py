"""Tells each partition up to what time it has heard everything, so that lag is never silence.

We ask Kafka where the partitions end. Once a task has got that far, nothing that was produced
before the question is still on its way. The time of the question is then the task's watermark.
"""

import time
from collections.abc import Callable

from offkilter.runtime.commit import Offsets

MAX_STEP_SECONDS = 3


class IdleWatermark:
    """Owns a clock that runs only while Kafka answers, since an outage is not silence either."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last_answer = 0.0, clock()  # Our time and the clock's, when Kafka last answered.
        self._repartitioned_until = 0.0
        self._awaited: tuple[Offsets, float] = {}, 0.0  # Where the inputs ended at some time.

    def now(self) -> float:
        """Return the seconds for which this worker has been able to listen."""
        listened, answered_at = self._last_answer
        return listened + min(self._clock() - answered_at, MAX_STEP_SECONDS)

    def on_answer(self) -> None:
        """Let the clock run on, since Kafka has just answered."""
        self._last_answer = self.now(), self._clock()

    def through_repartitioning(self, asked: float, ends: Offsets, forwarded: Offsets) -> float:
        """Return the time up to which the repartitioner, wherever it runs, has passed all on."""
        awaited, awaited_since = self._awaited
        if all(forwarded.get(source, 0) >= end for source, end in awaited.items()):
            self._repartitioned_until, self._awaited = awaited_since, (ends, asked)
        return self._repartitioned_until
