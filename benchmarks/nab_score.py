"""The NAB standard profile: early detections inside labelled windows gain, all others cost."""

import math
from collections.abc import Iterable, Sequence

FALSE_COST = 0.11

Windows = Sequence[tuple[int, int]]  # first and last row


def nab_score(results: Iterable[tuple[Windows, Sequence[int]]]) -> float:
    """From each series' windows and rows of detection: 0 for silence, 100 for perfect."""
    raw, count = 0.0, 0
    for windows, detections in results:
        count += len(windows)
        for first, last in windows:
            hit = min((row for row in detections if first <= row <= last), default=None)
            width = last - first + 1
            raw += -1 if hit is None else _sigmoid((hit - last - 1) / width) / _sigmoid(-1)
        for row in detections:
            earlier = [(first, last) for first, last in windows if first <= row]
            if not earlier:
                raw -= FALSE_COST
            elif row > (last := earlier[-1][1]):
                raw += FALSE_COST * _sigmoid((row - last) / (last - earlier[-1][0]))
    return 100 * (raw + count) / (2 * count)


def _sigmoid(position: float) -> float:
    return -1.0 if position > 3 else 2 / (1 + math.exp(5 * position)) - 1
