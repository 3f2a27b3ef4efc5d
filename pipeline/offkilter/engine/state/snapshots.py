"""Reads snapshots by the stored names of their fields, whichever release wrote them.

A snapshot is one record in the layout that its schema describes, and then the asset's pending
points.
"""

import ast
from collections.abc import Callable, Sequence

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.align.timing import POINT
from offkilter.engine.incidents.transitions import ANOMALY, PENDING
from offkilter.protocol.state import StateSchema

Columns = dict[str, Array]  # By stored name, with the asset as each array's first axis.


def read_snapshots(snapshots: Sequence[bytes], schema: StateSchema) -> tuple[Columns, list[Array]]:
    """Return the fields in today's format, and each asset's pending points."""
    layout = np.lib.format.descr_to_dtype(ast.literal_eval(schema.layout))
    size = layout.itemsize
    records = np.frombuffer(bytearray().join(snapshot[:size] for snapshot in snapshots), layout)
    columns: Columns = {}
    for part in layout.names or ():
        for name in records[part].dtype.names or ():
            # Format 1 left the part's name out of its fields' names.
            columns[name if schema.format > 1 else f"{part}.{name}"] = records[part][name]
        if not records[part].dtype.names:
            columns[part] = records[part]
    for migrate in _MIGRATIONS[schema.format - 1 :]:
        migrate(columns)
    return columns, [np.frombuffer(snapshot, POINT, offset=size) for snapshot in snapshots]


def _from_format_1(columns: Columns) -> None:
    """Format 1 had one array for all evidence, and no phase for a breach that is not yet open."""
    evidence = columns.pop("evidence")
    for place, name in enumerate(["weight", "actual", "expected"]):
        columns[f"evidence.{name}"] = evidence[:, :, place]
    phase = columns["incidents.open"][:, ANOMALY]
    phase[(phase == 0) & (columns["counters.over"] > 0)] = PENDING


# The first takes format 1 to format 2, and so on.
_MIGRATIONS: list[Callable[[Columns], None]] = [_from_format_1]
