"""Looks inside snapshots, which only tests may do."""

from offkilter.engine.state.fields import PARTS
from offkilter.engine.state.snapshots import read_snapshots

_STORED_NAMES = {field.name: field.stored_name for part in PARTS.values() for field in part.fields}


def field_of(snapshot, schema, name):
    return read_snapshots([snapshot], schema)[0][_STORED_NAMES[name]][0]


def stored_field(codec, asset, name):
    """Return one field of an asset's committed state."""
    stored = codec.asset(asset)
    return field_of(stored.snapshot, codec.schema(stored.schema), name)


def rows_learned(codecs, assets):
    """Return how many readings each asset's stored state has taken in."""
    return [
        sum(
            stored_field(c, asset, "rows_seen")
            for c in codecs
            if getattr(c.asset(asset), "schema", "")
        )
        for asset in assets
    ]
