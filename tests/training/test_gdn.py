import numpy as np
import polars as pl
import pytest
import torch

from offkilter.errors import InputError
from offkilter_training import train
from offkilter_training.detectors.gdn import _Frozen
from offkilter_training.training import build_detector
from tests.support.fitted import fitted, verdict_on
from tests.support.plant import add, outline, pump


@pytest.fixture(scope="module")
def gdn():
    return train(pump(3000, seed=100), "gdn")


def neighbours(frame, **settings):
    found = fitted("gdn", frame, epochs=1, **settings).findings()["neighbours"]
    return {sensor: {n["name"]: n["weight"] for n in named} for sensor, named in found.items()}


def test_a_healthy_pump_is_quiet_and_a_fault_names_its_sensor(gdn):
    assert len(gdn.backtest(pump(20_000, seed=1)).events) <= 2  # one incident opens and closes
    events = gdn.backtest(add(pump(600, seed=2), "flow", 3, 300, 400)).events
    assert outline(events)[0] == ("pump-1", "anomaly", "opened", "flow")


def test_sensors_that_share_a_load_rely_on_each_other(gdn):
    found = gdn.trained.training["findings"]["neighbours"]
    for sensor, partner in [("flow", "power"), ("power", "flow")]:
        strongest, *others = found[sensor]
        assert strongest["name"] == partner
        assert strongest["weight"] > 3 * max(other["weight"] for other in others)


def test_the_graph_keeps_the_asked_number_of_neighbours_unless_it_is_complete():
    for graph, count in [("learned", 2), ("complete", 3)]:
        for sensor, found in neighbours(pump(400), neighbours=2, graph=graph).items():
            assert len(found) == count
            assert sensor not in found


def test_without_attention_a_sensor_and_its_neighbours_weigh_the_same():
    for found in neighbours(pump(400), attention=False).values():
        assert list(found.values()) == [0.25] * 3


def test_prior_edges_limit_only_the_sensors_that_they_name():
    found = neighbours(pump(400), edges={"flow": ["power"], "temp": []})
    assert {sensor: set(named) for sensor, named in found.items()} == {
        "temp": set(),
        "flow": {"power"},
        "power": {"temp", "flow", "vibration"},
        "vibration": {"temp", "flow", "power"},
    }


def test_a_wild_sensor_does_not_reach_a_forecast_that_has_no_edge_from_it():
    detector = fitted("gdn", pump(400), epochs=1, edges={"flow": ["power"]})
    calm = torch.randn(40, 4)
    wild = calm + torch.tensor([1e6, 0, 0, 0])
    before, after = (verdict_on(detector, rows).expected for rows in (calm, wild))
    assert torch.equal(before[..., 1], after[..., 1])
    assert not torch.equal(before[..., 0], after[..., 0])


def test_edges_may_name_numbered_sensors_as_yaml_reads_them():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), schema=["1", "2", "3"])
    assert set(neighbours(frame, edges={1: [3]})["1"]) == {"3"}


@pytest.mark.parametrize("edges", [{"flwo": ["power"]}, {"power": ["flwo"]}])
def test_an_edge_with_an_unknown_sensor_is_refused(edges):
    with pytest.raises(InputError, match=r"`edges` names \['flwo'\].* temp, flow, power"):
        train(pump(400), "gdn", settings={"edges": edges})


def test_the_frozen_network_forecasts_what_the_trained_one_does():
    torch.manual_seed(0)
    network = build_detector("gdn", list("abcd"), {"neighbours": 2}).network.requires_grad_(False)
    for parameter in network.parameters():
        parameter.normal_(0, 0.5)
    pasts = torch.randn(50, 4, 5) + 1
    network(pasts)  # moves the batch norms' statistics
    network.eval()
    torch.testing.assert_close(_Frozen(network)(pasts), network(pasts), rtol=1e-4, atol=1e-4)
