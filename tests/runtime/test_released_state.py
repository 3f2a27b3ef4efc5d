"""State that an earlier release stored opens whole, and goes on as that release would have."""

import random

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

import offkilter
from offkilter.engine.engine import Engine
from offkilter.engine.state.fields import PARTS
from offkilter.engine.state.snapshots import read_snapshots
from offkilter.protocol.changelog import StateCodec
from offkilter.protocol.commands import HEADER
from tests.fixtures import FORMAT_1
from tests.support import released
from tests.support.plant import assert_same_events
from tests.support.rig import Rig, stumble_to_the_end


@pytest.fixture
def rig():
    trained, promoted = offkilter.load(released.STARTED).trained, released.promoted_model()
    rig = Rig(
        trained,
        released.changelog(),
        published_models={promoted.version: promoted},
        group=released.GROUP,
        input=f"{released.GROUP}-readings",
        scores="scores",
    )
    header = ((HEADER, released.GROUP.encode()),)
    rig.send_records((key, value, header * flag) for key, value, flag in released.input_records())
    return rig


def test_every_stored_field_is_read():
    entries = released.changelog()
    codec, known = StateCodec(entries, 0), {f.stored_name for p in PARTS.values() for f in p.fields}
    assets = dict(codec.assets(entries))
    assert len(assets) == 9
    for asset in assets.values():
        columns, _ = read_snapshots([asset.snapshot], codec.schema(asset.schema))
        assert columns.keys() <= known


def test_statuses_are_those_that_were_stored(rig):
    before = dict(rig.stored().assets(rig.changelog))
    rig.task.assets.load_or_admit(list(before), rig.task.position, admit=False)
    rig.task.checkpointer.store_urgently(before)
    rig.commit()
    after = dict(rig.stored().assets(rig.changelog))
    assert all(after[name].schema != before[name].schema for name in before)
    assert {n: asset.status for n, asset in after.items()} == {
        n: a.status for n, a in before.items()
    }


@pytest.mark.parametrize("seed", range(3))
def test_scores_and_events_go_on_as_in_that_release(rig, seed):
    assert 0 < rig.task.position < rig.task.progress.published
    stumble_to_the_end(rig, random.Random(seed))
    assert_same_events(rig.events(), released.SEQUEL["events_after"])
    found = pl.DataFrame(rig.published("scores"), infer_schema_length=None).sort("asset", "time")
    wanted = pl.read_parquet(FORMAT_1 / "changelog-scores.parquet").sort("asset", "time")
    assert found.drop("score").equals(wanted.drop("score"))
    np.testing.assert_allclose(found["score"], wanted["score"], rtol=2e-3, atol=2e-3)
    assert rig.stored().asset("frozen").status.frozen


def test_fields_are_found_by_name_in_any_order_and_new_ones_take_their_defaults():
    engine = Engine(offkilter.load(released.STARTED).trained)
    slots = engine.admit(["reordered", "new"])
    layout = np.dtype([("any", [("counters.frozen", "?"), ("gone", "<i8"), ("clock.done", "<i8")])])
    schema = replace(engine.schema, layout=repr(layout.descr))
    engine.restore(slots[:1], [np.array([((True, 5, 77),)], layout).tobytes()], schema)
    reordered, new = engine.statuses(slots)
    assert reordered == replace(new, frozen=True, time=77)
