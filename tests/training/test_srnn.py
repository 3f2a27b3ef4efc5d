import pytest
import torch

from offkilter_training import train
from offkilter_training.training import build_detector
from tests.support.plant import add, outline, pump

NOTHING = torch.zeros(0)


def ensemble(name, **settings):
    torch.manual_seed(0)
    return build_detector(name, ["a", "b"], {"members": 6, "window": 8, **settings})


def test_a_skipping_member_sees_only_the_rows_that_its_skip_lands_on():
    detector = ensemble("srnn-if", members=12, longest_skip=4)
    detector.encoder.shares[:, 0], detector.encoder.shares[:, 1] = 0, 1
    window = torch.randn(1, 8, 2, requires_grad=True)
    assert len(detector.skips.unique()) > 2

    for rebuilt, skip in zip(detector.newest_rows(window), detector.skips.tolist(), strict=True):
        (slope,) = torch.autograd.grad(rebuilt.sum(), window, retain_graph=True)
        assert slope[0].any(dim=1).nonzero()[:, 0].tolist() == sorted(range(7, -1, -skip))


def test_masks_are_not_redrawn_as_dropout_would_be():
    detector, windows = ensemble("srnn-if").train(), torch.randn(4, 8, 2)
    masks = detector.encoder.shares.movedim(1, -1).reshape(-1, 2).unique(dim=0)

    assert masks.tolist() == [[0, 1], [0.5, 0.5], [1, 0]]
    assert detector.loss(windows) == detector.loss(windows)


@pytest.mark.parametrize(("name", "swayed"), [("srnn-if", 1), ("srnn-sf", 6)])
def test_an_encoder_sways_other_members_only_through_the_shared_layer(name, swayed):
    detector, windows = ensemble(name), torch.randn(4, 8, 2)
    before = detector.newest_rows(windows)
    detector.encoder.gates.bias.data[0] += 1

    assert (detector.newest_rows(windows) != before).any(dim=(1, 2)).sum() == swayed


def test_sparsity_adds_a_penalty_in_proportion():
    windows = torch.randn(4, 8, 2)
    none, some, more = (ensemble("srnn-sf", sparsity=s).loss(windows).item() for s in (0, 1, 3))

    assert some > none
    assert more - none == pytest.approx(3 * (some - none), rel=1e-3)


@pytest.mark.parametrize("members", [1, 5, 6])
def test_the_score_is_that_of_the_median_member(members):
    detector, rows = ensemble("srnn-if", members=members), torch.randn(3, 8, 2)
    detector.output.bias.data[0] += 100
    errors = (detector.newest_rows(rows) - rows[:, -1]).square().mean(-1)

    score = detector(rows, NOTHING, NOTHING).score[:, 0]
    torch.testing.assert_close(score, errors.quantile(0.5, dim=0).sqrt())


def test_an_ensemble_catches_a_peak_where_a_trough_belongs():
    model = train(pump(2000), "srnn-sf", settings={"members": 6, "epochs": 5})
    healthy = pump(3000, seed=1)
    lowest = 2000 + healthy["flow"][2000:2050].arg_min()

    events = model.backtest(add(healthy, "flow", 4, lowest - 4, lowest + 4)).events
    assert outline(events) == [("pump-1", "anomaly", a, "flow") for a in ("opened", "closed")]
