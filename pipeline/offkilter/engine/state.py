"""What the engine remembers about each asset: arrays whose first axis is the asset's slot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.timing import new_clocks
from offkilter.engine.trained import Trained

ANOMALY, SHIFT, DATA = range(3)  # the kinds of incident
WEIGHT, ACTUAL, EXPECTED = range(3)  # what an incident records about each sensor
SOUND, MISSING, STUCK, BAD_QUALITY, SILENT = range(5)  # what is wrong with the data

_COUNTERS = np.dtype(
    [
        ("seen", "<i8"),  # rows so far
        ("filled", "<i8"),  # rows in the window
        ("over", "<i8"),  # rows in a row above the threshold
        ("calm", "<i8"),  # progress towards closing an anomaly
        ("leader", "<i8"),  # the first sensor in the open anomaly's last event
        ("settling", "<i8"),  # rows summed in `fault_sum`
        ("unknown", "<i1"),  # training did not see this asset
        ("warmed", "<i1"),  # its first warm-up has set its level
        ("ailing", "<i1"),  # some probe's `doubt` is above 0
        ("silent", "<i1"),
        ("frozen", "<i2"),  # an operator has stopped its learning
        ("accepted", "<i2"),  # an operator has moved its home
    ]
)
_PROBE = np.dtype(
    [
        ("held", "<f4"),  # the last good value
        ("missing", "<i4"),  # rows since then
        ("repeats", "<u4"),  # values in a row that were equal to it
        ("flaw", "<i1"),  # why it cannot be used now
        ("doubt", "<i1"),  # progress towards a `data` incident
        ("lost", "<i1"),  # the flaw for which it is in one
        ("stale", "<i1"),  # rows until the detector has forgotten its stand-in values
    ]
)
_INCIDENT = np.dtype(
    [
        ("open", "<i8"),
        ("started", "<i8"),  # event time
        ("row", "<i8"),  # the asset's `seen` then; tells incidents of equal time apart
        ("events", "<i8"),  # published so far
        ("latest", "<i8"),  # the time of the last of them
        ("cause", "<i8"),  # of a `data` incident
        ("peak", "<f8"),  # highest score
    ]
)


class State(NamedTuple):
    counters: Array  # [slots]
    clock: Array  # [slots]
    rows: Array  # [slots, history + block, sensors] the window, less the level
    normal: Array  # [slots, block] 1 where a row of the block may be learned
    home: Array  # [slots, sensors] the trained normal; frozen
    level: Array  # [slots, sensors] the trend
    tolerance: Array  # [slots, sensors] distance from home at which the level is a shift
    recent: Array  # [slots, sensors] short-run mean of the rows
    usual: Array  # [slots, sensors] long-run mean of the rows, faulty or not
    probes: Array  # [slots, sensors] the health of each sensor's data
    fault_sum: Array  # [slots, sensors] sum of the rows since an anomaly began or last settled
    incidents: Array  # [slots, kinds]
    evidence: Array  # [slots, kinds, 3, sensors]
    weights: Array  # [slots, weights]
    memory: Array  # [slots, memory]


class Fleet:
    """The state of every asset that has been seen, and each one's slot in it."""

    def __init__(self, trained: Trained) -> None:
        self._blank = _blank_state(trained)
        self._homes = dict(zip(trained.assets, trained.normal.homes, strict=True))
        self._slots: dict[str, int] = {}
        self._free = [0]
        self.names = [""]  # by slot
        self.state = State(*(array.copy() for array in self._blank))
        self.waiting: dict[int, bytes] = {}  # by slot, the points that are in no row yet
        # How a dump begins. The asset's waiting points follow.
        self.layout = np.dtype(
            [(n, a.dtype, a.shape[1:]) for n, a in self._blank._asdict().items()]
        )

    def __len__(self) -> int:
        return len(self._slots)

    def slots(self, assets: Sequence[str]) -> Array:
        """The slot of each asset. One that is new gets a blank state."""
        try:
            return np.fromiter(map(self._slots.__getitem__, assets), np.int64, len(assets))
        except KeyError:
            self._admit([asset for asset in assets if asset not in self._slots])
            return self.slots(assets)

    def used(self) -> Array:
        """Every slot that has an asset."""
        return np.fromiter(self._slots.values(), np.int64, len(self._slots))

    def dump(self, assets: Sequence[str]) -> list[bytes]:
        """Each asset's whole state. Only an engine with the same model can load it."""
        slots = self.slots(assets)
        packed = np.hstack([_as_bytes(array)[slots] for array in self.state])
        pairs = zip(packed, slots.tolist(), strict=True)
        return [row.tobytes() + self.waiting.get(slot, b"") for row, slot in pairs]

    def load(self, dumps: dict[str, bytes]) -> None:
        slots, size = self.slots(list(dumps)), self.layout.itemsize
        records = np.frombuffer(b"".join(dump[:size] for dump in dumps.values()), self.layout)
        for name, array in self.state._asdict().items():
            array[slots] = records[name]
        for slot, dump in zip(slots.tolist(), dumps.values(), strict=True):
            if len(dump) > size:
                self.waiting[slot] = dump[size:]

    def forget(self, assets: Sequence[str]) -> None:
        """Free the assets' slots for others."""
        for slot in map(self._slots.pop, assets):
            self._free.append(slot)
            self.waiting.pop(slot, None)

    def _admit(self, assets: list[str]) -> None:
        if len(assets) > len(self._free):
            size = len(self.state.counters)
            room = (size + len(assets)) * 3 // 2
            self.state = State(*(grown(array, room) for array in self.state))
            self._free[:0] = reversed(range(size, room))
            self.names += [""] * (room - size)
        state, slots = self.state, [self._free.pop() for _ in assets]
        for array, blank in zip(state, self._blank, strict=True):
            array[slots] = blank
        for asset, slot in zip(assets, slots, strict=True):
            self._slots[asset], self.names[slot] = slot, asset
            if (home := self._homes.get(asset)) is not None:
                state.home[slot] = state.level[slot] = state.probes["held"][slot] = home
                state.counters["unknown"][slot] = 0


def grown(array: Array, slots: int) -> Array:
    """With more slots, all zero. They take no memory until they are used."""
    larger = np.zeros((slots, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _as_bytes(array: Array) -> Array:
    """A writable view with one row of bytes per slot."""
    return array.reshape(len(array), array[0].size).view(np.uint8)


def _blank_state(trained: Trained) -> State:
    """The state of one asset that training did not see, before its first reading."""
    rules, normal, sensors = trained.rules, trained.normal, len(trained.sensors)

    def zeros(*shape: int, dtype: np.dtype | str = "<f4") -> Array:
        return np.zeros((1, *shape), dtype)

    counters = zeros(dtype=_COUNTERS)
    counters["unknown"] = 1
    return State(
        counters=counters,
        clock=new_clocks(1),
        rows=zeros(rules.history_rows + rules.block_rows, sensors),
        normal=zeros(rules.block_rows),
        home=zeros(sensors),
        level=zeros(sensors),
        tolerance=normal.drift_limit[None],
        recent=zeros(sensors),
        usual=zeros(sensors),
        probes=zeros(sensors, dtype=_PROBE),
        fault_sum=zeros(sensors, dtype="<f8"),
        incidents=zeros(3, dtype=_INCIDENT),
        evidence=zeros(3, 3, sensors, dtype="<f8"),
        weights=normal.weights[None],
        memory=normal.memory[None],
    )
