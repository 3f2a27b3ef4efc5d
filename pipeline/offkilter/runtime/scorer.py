"""One engine for each model in a worker, shared by all of the worker's partitions."""

from collections.abc import Iterator, Sequence

import numpy as np

from offkilter.data.columns import Array, grown
from offkilter.data.samples import Samples
from offkilter.engine.align.reorder import ACCEPTED
from offkilter.engine.align.timing import SECOND
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.engine import Engine
from offkilter.engine.results import Raised, StepResult
from offkilter.engine.score.sessions import Device
from offkilter.protocol.commands import AssetCommand
from offkilter.protocol.state import StateSchema
from offkilter.runtime import metrics
from offkilter.runtime.tracer import Tracer

_MAX_SLOTS = 2**32


class Scorer:
    """Owns an engine, and what the worker knows about each of its slots that the engine does not.

    Times here are those of `IdleWatermark.now`, not event times.
    """

    def __init__(self, engine: Engine, number: int) -> None:
        self.engine, self.tracer = engine, Tracer(engine.trained)
        self.first_handle = number * _MAX_SLOTS
        self.is_dirty = np.zeros(0, bool)  # The asset has changed since it was last stored.
        self._last_heard = np.zeros(0)
        self._is_waiting = np.zeros(0, bool)  # It has rows that a flush may release.
        self._was_running = np.zeros(0, bool)
        self._partition = np.zeros(0, np.int32)  # One more than its partition, or 0 if free.

    @property
    def has_assets(self) -> bool:
        return bool(self._partition.any())

    def admit(
        self,
        partition: int,
        snapshots: dict[str, bytes],
        schema: StateSchema | None,
        now: float,
    ) -> Array:
        """Give assets their slots, and start to listen for them. With no schema they are new."""
        engine = self.engine
        slots = engine.admit(list(snapshots))
        if schema:
            engine.restore(slots, list(snapshots.values()), schema)
        if (capacity := len(engine.names)) > len(self._partition):
            for name in ("is_dirty", "_last_heard", "_is_waiting", "_was_running", "_partition"):
                setattr(self, name, grown(getattr(self, name), capacity))
        self._partition[slots], self._last_heard[slots] = partition + 1, now
        self._is_waiting[slots] = engine.has_pending_rows(slots)
        self._was_running[slots] = engine.is_running(slots)
        self.is_dirty[slots] = bool(schema and schema.version != engine.trained.version)
        self.tracer.admit(slots, capacity)
        return slots

    def release(self, slots: Array) -> None:
        self.engine.release(slots)
        self._partition[slots] = self._is_waiting[slots] = self.is_dirty[slots] = 0

    def slots_of(self, partition: int) -> Array:
        return np.flatnonzero(self._partition == partition + 1)

    def names(self, slots: Array) -> list[str]:
        return list(map(self.engine.names.__getitem__, slots.tolist()))

    def has_waiting_rows(self, partition: int) -> bool:
        return bool((self._partition[self._is_waiting] == partition + 1).any())

    def is_active(self, slots: Array) -> Array:
        """Tell which assets must stay in memory even if no reading comes."""
        return np.asarray(self._is_waiting[slots] | self.engine.is_active(slots))

    def step(self, samples: Samples, slots: Array, offsets: Array, now: float) -> StepResult:
        result = self._counted(self.engine.step(samples, slots, offsets))
        heard = slots[samples.asset[result.aligned.disposition == ACCEPTED]]
        self._last_heard[heard] = now
        self._is_waiting[heard] = self.engine.has_pending_rows(heard)
        return result

    def flush(self, partition: int, watermark: float) -> StepResult | None:
        """Score the waiting rows of assets that have been quiet for their whole grace period."""
        grace, slots = self.engine.trained.timing.grace / SECOND, self.slots_of(partition)
        slots = slots[self._is_waiting[slots] & (self._last_heard[slots] + grace < watermark)]
        if not len(slots):
            return None
        self._is_waiting[slots] = False
        return self._counted(self.engine.flush(slots))

    def report_silence(self, partition: int, watermark: float) -> list[Raised]:
        slots = self.slots_of(partition)
        slots = slots[~self._is_waiting[slots]]
        raised = self.engine.report_silence(slots, (watermark - self._last_heard[slots]) * SECOND)
        self.is_dirty[[each.slot for each in raised]] = True
        return raised

    def apply(self, command: AssetCommand, slot: int) -> tuple[str, list[Raised]]:
        self.is_dirty[slot] = True
        return self.engine.apply(command, slot)

    def started_or_stopped(self, slots: Array) -> list[str]:
        """Return the assets among these that started or stopped since the last call."""
        flipped = slots[self.engine.is_running(slots) != self._was_running[slots]]
        self._was_running[flipped] ^= True
        return self.names(flipped)

    def _counted(self, result: StepResult) -> StepResult:
        self.is_dirty[result.slots] = True
        metrics.STEPS_TAKEN.inc(result.steps_taken)
        metrics.STEPS_REFUSED.inc(result.steps_refused)
        return result


class ScorerPool:
    """Owns a worker's scorers. A *handle* is one integer that names a scorer and a slot in it."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._scorers: list[Scorer] = []
        self._by_version: dict[str, Scorer] = {}

    def __iter__(self) -> Iterator[Scorer]:
        return iter(self._scorers)

    def for_model(self, trained: ModelArtifact) -> Scorer:
        if trained.version not in self._by_version:
            scorer = Scorer(Engine(trained, device=self._device), len(self._scorers))
            self._scorers.append(scorer)
            self._by_version[trained.version] = scorer
        return self._by_version[trained.version]

    def of_handle(self, handle: int) -> Scorer:
        return self._scorers[handle // _MAX_SLOTS]

    def resolve(self, handles: Array | Sequence[int]) -> Iterator[tuple[Scorer, Array, Array]]:
        """Yield each scorer among the handles, with a mask of its handles and their slots."""
        numbers, slots = np.divmod(np.asarray(handles, np.int64), _MAX_SLOTS)
        for number in np.flatnonzero(np.bincount(numbers)):
            is_own = numbers == number
            yield self._scorers[number], is_own, slots[is_own]
