"""Packs the times of tags that seldom share one into rows: a row ends before a tag comes again."""

from collections.abc import Sequence

import numpy as np

from offkilter.data.columns import Array


def pack(asset: Array, time: Array, sent_at: Sequence[Array]) -> tuple[Array, Array] | None:
    """The row of each time, and the last time of each row; or None if that would not halve them.

    `sent_at` has, for each tag, the indices of its times.
    """
    if len(sent_at) == 1 or 2 * max(map(len, sent_at)) > len(time):
        return None
    order = np.lexsort((time, asset))
    place = np.empty_like(order)
    place[order] = np.arange(len(order))

    clash = np.full(len(order), -1)  # the latest earlier place that cannot share its row
    for own in sent_at:
        places = np.sort(place[own])
        places = places[np.diff(places, prepend=-1) > 0]
        clash[places[1:]] = np.maximum(clash[places[1:]], places[:-1])
    last_of_asset = np.flatnonzero(np.diff(asset[order]))
    clash[last_of_asset + 1] = last_of_asset
    end_from = np.maximum.accumulate(clash).searchsorted(np.arange(len(order)))
    ends = [0]
    while ends[-1] < len(order):
        ends.append(end_from.item(ends[-1]))

    if 2 * (len(ends) - 1) > len(time):
        return None
    row = np.repeat(np.arange(len(ends) - 1), np.diff(ends))
    return row[place], order[np.array(ends[1:]) - 1]
