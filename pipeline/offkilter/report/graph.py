"""Which sensors a forecaster relies on, drawn on a circle."""

import cmath
import math
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from offkilter.report.markup import render

MAX_NODES, MAX_ARROWS_IN = 40, 3
_RADIUS, _NODE_GAP, _LABEL_GAP = 200, 9, 12
_BEND = 0.2  # keeps the arrows there and back apart

Neighbours = Mapping[str, Sequence[Mapping[str, Any]]]


def graph_plot(neighbours: Neighbours, blamed: Mapping[str, float]) -> Markup:
    """An arrow runs from a neighbour to the sensor that it helps to forecast."""
    strongest = {
        sensor: sorted(others, key=lambda other: -other["weight"])[:MAX_ARROWS_IN]
        for sensor, others in neighbours.items()
    }
    # The sensors that incidents name come first, each with its neighbours.
    ranked = sorted(strongest, key=lambda sensor: -blamed.get(sensor, 0))
    circles = [[sensor, *(other["name"] for other in strongest[sensor])] for sensor in ranked]
    shown = list(dict.fromkeys(name for circle in circles for name in circle))[:MAX_NODES]
    places = {
        name: cmath.rect(_RADIUS, 2 * math.pi * (index + 0.5) / len(shown) - math.pi / 2)
        for index, name in enumerate(shown)
    }
    links = [
        (other["name"], sensor, other["weight"])
        for sensor in shown
        for other in strongest.get(sensor, ())
        if other["name"] in places and other["name"] != sensor
    ]
    heaviest = max((weight for _, _, weight in links), default=0) or 1
    return render(
        "graph.html",
        nodes=[
            (name, place, place * (1 + _LABEL_GAP / _RADIUS), math.degrees(cmath.phase(place)))
            for name, place in places.items()
        ],
        arrows=[
            (source, sensor, weight, weight / heaviest, _curve(places[source], places[sensor]))
            for source, sensor, weight in links
        ],
        blamed=blamed,
        strongest={name: strongest.get(name, []) for name in shown},
        left_out=len(neighbours) - len(shown),
        most_arrows=MAX_ARROWS_IN,
    )


def _curve(start: complex, end: complex) -> str:
    bend = (start + end) / 4 + _BEND * (end - start) * 0.5j
    end -= _NODE_GAP * (end - bend) / abs(end - bend)
    return "M{} Q{} {}".format(*(f"{p.real:.0f},{p.imag:.0f}" for p in (start, bend, end)))
