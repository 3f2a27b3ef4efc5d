import pytest

from benchmarks.nab_score import nab_score

WINDOWS = [(100, 199), (1000, 1099)]


@pytest.mark.parametrize(
    ("detections", "score"),
    [
        ([], 0),
        ([100, 1000], 100),
        ([100, 150, 199], 50),  # only the first in a window counts
        ([50, 100], 50 - 100 * 0.11 / 4),
        ([100, 900], 50 - 100 * 0.11 / 4),  # far past a window
        ([150], 100 * (1 + 0.84828 / 0.98661) / 4),  # half-way: s(-0.5) / s(-1)
    ],
)
def test_standard_profile(detections, score):
    assert nab_score([(WINDOWS, detections)]) == pytest.approx(score, abs=0.01)
