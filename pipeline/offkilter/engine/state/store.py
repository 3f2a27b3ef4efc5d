"""The state of all assets of one model, in arrays with a slot for each asset."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from offkilter.data.columns import Array, grown
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.state.carry import Transfer, pending_points
from offkilter.engine.state.fields import PARTS, Field, NewAssets, Reset, State
from offkilter.engine.state.snapshots import Columns, read_snapshots
from offkilter.protocol.changelog import FORMAT
from offkilter.protocol.events import KINDS
from offkilter.protocol.state import StateSchema

_HAS_SENSORS = {field.name for p in PARTS.values() for field in p.fields if "sensors" in p.axes}


class AssetStateStore:
    """Owns the arrays of `fields.py`. It admits, resets, snapshots and restores assets."""

    def __init__(self, trained: ModelArtifact) -> None:
        self._trained = trained
        self._trained_assets = {name: number for number, name in enumerate(trained.assets)}
        sizes = {
            "kinds": len(KINDS),
            "sensors": len(trained.sensors),
            "block": trained.window.block_rows,
            "window": sum(trained.window),
            "weights": len(trained.stats.weights),
            "memory": len(trained.stats.memory),
        }
        self.state = State(
            **{
                name: np.zeros([1, *(sizes[axis] for axis in part.axes)], part.dtype)
                for name, part in PARTS.items()
            }
        )
        self.names = [""]  # By slot.
        self.pending: dict[int, bytes] = {}  # By slot, the points that are in no row yet.
        self._free = [0]
        layout = self._layout()
        self.snapshot_bytes = layout.itemsize
        self.schema = StateSchema(
            detector=trained.detector,
            version=trained.version,
            sensors=trained.sensors,
            centre=trained.stats.centre.tolist(),
            scale=trained.stats.scale.tolist(),
            step=trained.timing.step,
            layout=repr(layout.descr),
            format=FORMAT,
        )

    def admit(self, names: Sequence[str]) -> Array:
        """Give each asset a slot, with the default state."""
        if len(names) > len(self._free):
            size = len(self.names)
            capacity = (size + len(names)) * 3 // 2
            self.state = State(*(grown(array, capacity) for array in self.state))
            self._free[:0] = reversed(range(size, capacity))
            self.names += [""] * (capacity - size)
        slots = np.array([self._free.pop() for _ in names], np.int64)
        for name, slot in zip(names, slots.tolist(), strict=True):
            self.names[slot] = name
        self.reset(slots, list(Reset))
        return slots

    def release(self, slots: Array) -> None:
        """Free the slots for other assets."""
        for slot in slots.tolist():
            self._free.append(slot)
            self.pending.pop(slot, None)

    def reset(self, slots: Array, which: Collection[Reset]) -> None:
        """Restore the defaults of the fields whose `on_reset` is among `which`."""
        known = [self._trained_assets.get(self.names[slot], -1) for slot in slots.tolist()]
        is_unseen = np.less(known, 0)
        means = np.zeros((len(slots), len(self._trained.sensors)), np.float32)
        means[~is_unseen] = self._trained.stats.asset_means[np.array(known, int)[~is_unseen]]
        new = NewAssets(self._trained, is_unseen, means)
        for field, array in self._fields():
            if field.on_reset in which:
                array[slots] = field.default(new) if callable(field.default) else field.default
        if Reset.CLEAR_IF_AHEAD in which:
            for slot in slots.tolist():
                self.pending.pop(slot, None)

    def snapshot(self, slots: Array) -> list[bytes]:
        parts = [array.reshape(len(array), array[0].size).view(np.uint8) for array in self.state]
        packed = np.hstack([part[slots] for part in parts])
        pairs = zip(packed, slots.tolist(), strict=True)
        return [record.tobytes() + self.pending.get(slot, b"") for record, slot in pairs]

    def restore(self, slots: Array, snapshots: Sequence[bytes], schema: StateSchema) -> None:
        """Load snapshots into newly admitted slots. Those of another model are carried over."""
        columns, points = read_snapshots(snapshots, schema)
        if schema.version == self._trained.version:
            for field, array in self._fields():
                if field.stored_name in columns:
                    array[slots] = columns[field.stored_name]
        else:
            transfer = self._carry_over(slots, columns, schema)
            points = [pending_points(transfer, own) if len(own) else own for own in points]
            self.state.clocks["pending_count"][slots] = [len(own) for own in points]
        for slot, own in zip(slots.tolist(), points, strict=True):
            if len(own):
                self.pending[slot] = own.tobytes()

    def _carry_over(self, slots: Array, columns: Columns, schema: StateSchema) -> Transfer:
        transfer = Transfer(schema, self._trained, old={}, new={})

        def shared(field: Field, sensors: Array) -> Array | slice:
            return sensors if field.name in _HAS_SENSORS else slice(None)

        for field, array in self._fields():
            transfer.new[field.name] = array[slots][..., shared(field, transfer.new_shared)]
            if (old := columns.get(field.stored_name)) is not None:
                transfer.old[field.name] = old[..., shared(field, transfer.old_shared)]
        for field, array in self._fields():
            if field.on_new_model and field.name in transfer.old:
                carried = field.on_new_model(transfer, transfer.old[field.name])
                values = array[slots]
                values[..., shared(field, transfer.new_shared)] = carried
                array[slots], transfer.new[field.name] = values, carried
        return transfer

    def _fields(self) -> Iterator[tuple[Field, Array]]:
        """Yield each field, with a view of its values."""
        for name, part in PARTS.items():
            array = getattr(self.state, name)
            for field in part.fields:
                yield field, array[field.name] if array.dtype.names else array

    def _layout(self) -> np.dtype:
        """Describe the bytes that `snapshot` writes, by the stored names."""
        described: list[tuple[str, object, tuple[int, ...]]] = []
        for name, array in self.state._asdict().items():
            fields = [(field.stored_name, field.dtype) for field in PARTS[name].fields]
            stored_name, dtype = (name, fields) if array.dtype.names else fields[0]
            described.append((stored_name, dtype, array.shape[1:]))
        return np.dtype(described)
