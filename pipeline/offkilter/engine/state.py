"""What the engine remembers about each asset: arrays whose first axis is the asset's slot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offkilter.engine.trained import Trained
from offkilter.readings.columns import Array

ANOMALY, SHIFT, DATA = range(3)  # the kinds of incident
WEIGHT, ACTUAL, EXPECTED = range(3)  # what an incident records about each sensor

_COUNTERS = np.dtype(
    [
        ("seen", "<i8"),  # rows so far
        ("filled", "<i8"),  # rows in the window
        ("over", "<i8"),  # rows in a row above the threshold
        ("calm", "<i8"),  # progress towards closing an anomaly
        ("leader", "<i8"),  # the first sensor in the open anomaly's last event
        ("settling", "<i8"),  # rows summed in `fault_sum`
        ("unknown", "<i8"),  # 1 if training did not see this asset
    ]
)
_INCIDENT = np.dtype(
    [
        ("open", "<i8"),
        ("started", "<i8"),  # event time
        ("row", "<i8"),  # the asset's `seen` then; tells incidents of equal time apart
        ("events", "<i8"),  # published so far
        ("peak", "<f8"),  # highest score
    ]
)


class State(NamedTuple):
    counters: Array  # [slots]
    rows: Array  # [slots, history + block, sensors] the window, less the level
    normal: Array  # [slots, block] 1 where a row of the block may be learned
    home: Array  # [slots, sensors] the trained normal; frozen
    level: Array  # [slots, sensors] the trend
    tolerance: Array  # [slots, sensors] distance from home at which the level is a shift
    recent: Array  # [slots, sensors] short-run mean of the rows
    usual: Array  # [slots, sensors] long-run mean of the rows, faulty or not
    held: Array  # [slots, sensors] the last value that was not missing
    missing: Array  # [slots, sensors] rows since then
    stale: Array  # [slots, sensors] rows until the detector has forgotten its stand-in values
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
        self.state = State(*(array.copy() for array in self._blank))
        self.bytes_per_asset = sum(array.nbytes for array in self._blank)

    def __len__(self) -> int:
        return len(self._slots)

    def strangers(self, assets: Sequence[str]) -> list[int]:
        """The indices of the assets that have no slot yet."""
        return [index for index, asset in enumerate(assets) if asset not in self._slots]

    def slots(self, assets: Sequence[str]) -> Array:
        """The slot of each asset. One that is new gets a blank state."""
        if new := self.strangers(assets):
            self._admit([assets[index] for index in new])
        return np.array([self._slots[asset] for asset in assets], np.int64)

    def dump(self, assets: Sequence[str]) -> list[bytes]:
        """Each asset's whole state. Only an engine with the same model can load it."""
        slots = self.slots(assets)
        packed = np.hstack([_as_bytes(array)[slots] for array in self.state])
        return [row.tobytes() for row in packed]

    def load(self, dumps: dict[str, bytes]) -> None:
        if not dumps:
            return
        slots = self.slots(list(dumps))
        widths = [array.nbytes for array in self._blank]
        packed = np.frombuffer(b"".join(dumps.values()), np.uint8).reshape(len(slots), sum(widths))
        for array, part in zip(self.state, np.hsplit(packed, np.cumsum(widths)[:-1]), strict=True):
            _as_bytes(array)[slots] = part

    def forget(self, assets: Sequence[str]) -> None:
        """Free the assets' slots for others."""
        self._free += [self._slots.pop(asset) for asset in assets]

    def _admit(self, assets: list[str]) -> None:
        if len(assets) > len(self._free):
            size = len(self.state.counters)
            room = (size + len(assets)) * 3 // 2
            self.state = State(*(np.resize(a, (room, *a.shape[1:])) for a in self.state))
            self._free[:0] = reversed(range(size, room))
        state, slots = self.state, [self._free.pop() for _ in assets]
        for array, blank in zip(state, self._blank, strict=True):
            array[slots] = blank
        for asset, slot in zip(assets, slots, strict=True):
            self._slots[asset] = slot
            if (home := self._homes.get(asset)) is not None:
                state.home[slot] = state.level[slot] = state.held[slot] = home
                state.counters["unknown"][slot] = 0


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
        rows=zeros(rules.history_rows + rules.block_rows, sensors),
        normal=zeros(rules.block_rows),
        home=zeros(sensors),
        level=zeros(sensors),
        tolerance=normal.drift_limit[None],
        recent=zeros(sensors),
        usual=zeros(sensors),
        held=zeros(sensors),
        missing=zeros(sensors, dtype="<i8"),
        stale=zeros(sensors, dtype="<i2"),
        fault_sum=zeros(sensors, dtype="<f8"),
        incidents=zeros(3, dtype=_INCIDENT),
        evidence=zeros(3, 3, sensors, dtype="<f8"),
        weights=normal.weights[None],
        memory=normal.memory[None],
    )
