"""Each shape in the manual, from a producer's bytes to the incident that a backtest finds."""

import pytest

from tests.support.plant import START_MS, add, assert_same_events, outline, pump
from tests.support.registry import schema_registry
from tests.support.rig import Rig
from tests.support.shapes import documented_shape, manual, producer

FAULTY = add(pump(600), "temp", 35, 200, 260)


@pytest.fixture(scope="module")
def backtest_events(model):
    events = model.backtest(FAULTY).events
    assert outline(events)[0] == ("pump-1", "anomaly", "opened", "temp")
    assert outline(events)[-1][:3] == ("pump-1", "anomaly", "closed")
    return events


@pytest.mark.parametrize("title", manual())
def test_shape_gives_the_incident_of_the_backtest(title, model, backtest_events):
    with schema_registry() as registry:
        rig = Rig(model.trained, shape=documented_shape(title, registry.url))
        write = producer(title, registry.url)
        for row, values in enumerate(FAULTY.drop("asset", "time").to_dicts()):
            records = write("pump-1", START_MS + 1000 * row, values)
            rig.send_records((record.key, record.value, record.headers) for record in records)
        rig.finish()

    assert rig.dead_letters() == []
    assert_same_events(rig.events(), backtest_events)
