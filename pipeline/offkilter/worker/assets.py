"""One partition's assets: those in memory, and their way to and from the table."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.carry import carry_over
from offkilter.engine.engine import Engine
from offkilter.engine.graphs import Device
from offkilter.engine.status import Status, statuses
from offkilter.engine.trained import Trained
from offkilter.worker.scorer import Scorer
from offkilter.worker.stored import Stored, StoredAsset

IDLE_CHECKPOINTS = 20  # an asset that is not watched, and unchanged for this many, leaves memory
_RECALLED_AT_ONCE = 1000
_CROWDED = "the asset is new and the worker is full: add workers, or raise --max-assets"
_UNROUTED = "no --route matches the asset, and there is no --model to fall back on"


class Assets:
    def __init__(
        self,
        stored: Stored,
        choose: Callable[[str], Trained | None],
        device: Device,
        room: Callable[[], int],
    ) -> None:
        """`choose` gives an asset's model, and `room` how many more assets the worker may hold."""
        self._stored, self._choose, self._device, self._room = stored, choose, device, room
        self.scorers: dict[str, Scorer] = {}  # by version
        self.held: dict[str, Scorer] = {}
        self.changed: set[str] = set()  # since they were last stored
        self._stored_at: dict[str, int] = {}  # the checkpoint that last saw each
        self._resume_at: dict[str, int] = {}  # for those whose stored state is ahead of the input
        self._checkpoints = 0

    def recall_watched(self, position: int, now: float) -> Counter[str]:
        """Start again from the table. Returns how many incidents of each kind are open."""
        self.scorers, self.held, self._stored_at, self._resume_at = {}, {}, {}, {}
        kinds: Counter[str] = Counter()
        found: dict[str, StoredAsset] = {}
        for name, stored in self._stored.assets():
            kinds.update(stored.status.open)
            if stored.watched:
                found[name] = stored
            if len(found) == _RECALLED_AT_ONCE:
                self._load(found, position, now)
                found = {}
        self._load(found, position, now)
        return kinds

    def meet(
        self, names: Iterable[str], position: int, now: float, *, admit: bool
    ) -> dict[str, str]:
        """Recall or admit those that are not in memory. Returns why each of the rest is refused.

        Admissions are stored, so a repeat takes the same readings whatever room there is by then.
        """
        found: dict[str, StoredAsset] = {}
        refused: dict[str, str] = {}
        strangers = [name for name in names if name not in self.held]
        room = self._room() if strangers and admit else 0
        for name in strangers:
            if not self._choose(name):
                refused[name] = _UNROUTED
            elif stored := self._stored.asset(name):
                found[name] = stored
            elif len(found) < room:
                found[name] = StoredAsset("", position, Status("warming up", None), False, b"")
                self._stored.set_asset(name, found[name])
            else:
                refused[name] = _CROWDED
        self._load(found, position, now)
        return refused

    def not_yet_learned(self, names: Sequence[str], asset: Array, offsets: Array) -> Array:
        resume_at = np.array([self._resume_at.get(name, 0) for name in names], np.int64)
        return np.asarray(offsets >= resume_at[asset])

    def by_scorer(self, names: Iterable[str]) -> dict[Scorer, list[str]]:
        groups = defaultdict(list)
        for name in names:
            groups[self.held[name]].append(name)
        return groups

    def store(self, names: Collection[str], position: int) -> None:
        for scorer, own in self.by_scorer(names).items():
            engine, watched = scorer.engine, scorer.watched(own).tolist()
            self._stored.set_blueprint(scorer.blueprint)
            entries = zip(own, statuses(engine, own), watched, engine.fleet.dump(own), strict=True)
            for name, status, is_watched, state in entries:
                offset = max(position, self._resume_at.get(name, 0))
                entry = StoredAsset(scorer.identity, offset, status, is_watched, state)
                self._stored.set_asset(name, entry)
                self._stored_at[name] = self._checkpoints
        self.changed.difference_update(names)

    def evict_idle(self) -> int:
        """Once for each checkpoint. Idle assets stay only in the table."""
        self._checkpoints += 1
        stale = self._checkpoints - IDLE_CHECKPOINTS
        old = [name for name, at in self._stored_at.items() if at < stale]
        evicted = 0
        for scorer, own in self.by_scorer(set(old) - self.changed).items():
            idle = [name for name, kept in zip(own, scorer.watched(own), strict=True) if not kept]
            scorer.engine.fleet.forget(idle)
            evicted += len(idle)
            for name in idle:
                del self.held[name], self._stored_at[name]
                self._resume_at.pop(name, None)
        return evicted

    def _load(self, found: dict[str, StoredAsset], position: int, now: float) -> None:
        groups: dict[tuple[Scorer, str], dict[str, bytes]] = defaultdict(dict)
        for name, stored in found.items():
            if trained := self._choose(name):
                self.held[name], self._stored_at[name] = self._scorer(trained), self._checkpoints
                groups[self.held[name], stored.model][name] = stored.state
                if stored.offset > position:
                    self._resume_at[name] = stored.offset
        for (scorer, model), dumps in groups.items():
            if model == scorer.identity:
                scorer.engine.fleet.load(dumps)
            elif model:
                carry_over(dumps, self._stored.blueprint(model), scorer.engine)
                self.changed.update(dumps)
            scorer.admit(list(dumps), now)

    def _scorer(self, trained: Trained) -> Scorer:
        if trained.version not in self.scorers:
            self.scorers[trained.version] = Scorer(Engine(trained, device=self._device))
        return self.scorers[trained.version]
