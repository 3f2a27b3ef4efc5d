"""One partition's assets in memory, and their way to and from the table."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, repeat

import numpy as np

from offkilter.data.columns import Array
from offkilter.protocol.changelog import StateCodec
from offkilter.protocol.state import Rollout, StoredAsset
from offkilter.protocol.status import Status
from offkilter.runtime.context import WorkerContext
from offkilter.runtime.scorer import Scorer

IDLE_CHECKPOINTS = 20  # An inactive asset leaves memory once it is unchanged for this many.
_RESTORED_AT_ONCE = 1000
_FULL = "the asset is new and the worker is full: add workers, or raise --max-assets"
_UNROUTED = "no --route matches the asset, and there is no --model to fall back on"


class AssetCache:
    """Owns the handles of a partition's assets that are in memory. The rest are in the table."""

    def __init__(self, partition: int, context: WorkerContext, codec: StateCodec) -> None:
        self._partition, self._context, self._codec = partition, context, codec
        self._promotions: Sequence[Rollout] = ()
        self.cached: dict[str, int] = {}
        self._stored_at: dict[str, int] = {}  # The number of the checkpoint that last saw each.
        self._resume_at: dict[str, int] = {}  # For those whose snapshot is ahead of the input.
        self._checkpoints = 0

    def restore_active(self, promotions: Sequence[Rollout], position: int) -> Counter[str]:
        """Start again from the table. Return how many incidents of each kind are open."""
        self.release(list(self.cached))
        self._promotions, kinds = promotions, Counter[str]()
        stored = self._codec.assets(self._context.store.keys_of(self._partition))
        while some := dict(islice(stored, _RESTORED_AT_ONCE)):
            kinds.update(kind for asset in some.values() for kind in asset.status.open)
            self._load({name: asset for name, asset in some.items() if asset.is_active}, position)
        return kinds

    def load_or_admit(self, names: Sequence[str], position: int, *, admit: bool) -> dict[str, str]:
        """Bring assets into memory. Return the reason for each that is refused.

        An admission is stored, so that a replay takes the same readings whatever room there is.
        """
        context, found, refused = self._context, dict[str, StoredAsset](), {}
        capacity = context.settings.max_assets - context.cached_assets if admit else 0
        for name in names:
            if name in self.cached:
                continue
            if not context.models.choose(name, self._promotions):
                refused[name] = _UNROUTED
            elif stored := self._codec.asset(name):
                found[name] = stored
            elif len(found) < capacity:
                found[name] = StoredAsset("", position, Status("warming up", None), False, b"")
                self._codec.set_asset(name, found[name])
            else:
                refused[name] = _FULL
        self._load(found, position)
        return refused

    def handles(self, names: Collection[str]) -> Array:
        """Return each asset's handle, or -1 if it is not in memory."""
        return np.fromiter(map(self.cached.get, names, repeat(-1)), np.int64, len(names))

    def by_scorer(self, names: Collection[str]) -> Iterator[tuple[Scorer, Array]]:
        for scorer, _, slots in self._context.scorers.resolve(self.handles(names)):
            yield scorer, slots

    def snapshot_bytes(self, name: str) -> int:
        return self._context.scorers.of_handle(self.cached[name]).engine.snapshot_bytes

    def resume_offsets(self, names: Sequence[str]) -> Array:
        """Return for each asset the first offset that its state does not cover yet."""
        return np.array([self._resume_at.get(name, 0) for name in names], np.int64)

    def dirty(self) -> set[str]:
        """Return the assets that have changed since they were last stored."""
        return {
            name
            for scorer in self._context.scorers
            for slots in [scorer.slots_of(self._partition)]
            for name in scorer.names(slots[scorer.is_dirty[slots]])
        }

    def store(self, names: Collection[str], position: int) -> None:
        """Write snapshots to the table, as covering the readings before `position`."""
        for scorer, slots in self.by_scorer(names):
            engine = scorer.engine
            self._codec.set_schema(engine.schema)
            identity, active = engine.schema.identity, scorer.is_active(slots).tolist()
            columns = scorer.names(slots), engine.statuses(slots), active, engine.snapshot(slots)
            for name, status, is_active, snapshot in zip(*columns, strict=True):
                offset = max(position, self._resume_at.get(name, 0))
                entry = StoredAsset(identity, offset, status, is_active, snapshot)
                self._codec.set_asset(name, entry)
                self._stored_at[name] = self._checkpoints
            scorer.is_dirty[slots] = False

    def evict_idle(self) -> int:
        """Count a checkpoint, and drop from memory the assets that have long been idle."""
        self._checkpoints += 1
        limit = self._checkpoints - IDLE_CHECKPOINTS
        unchanged = [name for name, at in self._stored_at.items() if at < limit]
        idle = [
            name
            for scorer, slots in self.by_scorer(unchanged)
            for name in scorer.names(slots[~(scorer.is_dirty[slots] | scorer.is_active(slots))])
        ]
        self.release(idle)
        return len(idle)

    def release(self, names: Collection[str]) -> None:
        """Drop assets from memory, without storing them."""
        for scorer, slots in self.by_scorer(names):
            scorer.release(slots)
        for name in names:
            del self.cached[name], self._stored_at[name]
            self._resume_at.pop(name, None)
        self._context.cached_assets -= len(names)

    def _load(self, found: dict[str, StoredAsset], position: int) -> None:
        context = self._context
        groups: dict[tuple[Scorer, str], dict[str, bytes]] = defaultdict(dict)
        for name, stored in found.items():
            if trained := context.models.choose(name, self._promotions):
                groups[context.scorers.for_model(trained), stored.schema][name] = stored.snapshot
                self._stored_at[name] = self._checkpoints
                if stored.offset > position:
                    self._resume_at[name] = stored.offset
        for (scorer, identity), snapshots in groups.items():
            schema = self._codec.schema(identity) if identity else None
            slots = scorer.admit(self._partition, snapshots, schema, context.now())
            self.cached.update(zip(snapshots, (scorer.first_handle + slots).tolist(), strict=True))
            context.cached_assets += len(slots)
