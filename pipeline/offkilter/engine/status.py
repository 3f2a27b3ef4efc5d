"""What an asset is doing, for operators."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from offkilter.engine.engine import Engine
from offkilter.engine.events import KINDS
from offkilter.engine.timing import NEVER

Activity = Literal["scoring", "warming up", "stopped", "muted", "silent"]


class Status(msgspec.Struct, omit_defaults=True):
    activity: Activity
    time: int | None  # of its latest row, in microseconds since 1970
    missing: list[str] = []  # sensors that are absent, stuck or of bad quality
    frozen: bool = False  # an operator has stopped its learning
    muted_until: int | None = None
    open: list[str] = []  # the kinds of its open incidents


def statuses(engine: Engine, assets: Sequence[str]) -> list[Status]:
    slots = engine.fleet.slots(assets)
    state, trained = engine.fleet.state, engine.trained
    counters, clock = state.counters[slots], state.clock[slots]
    warming = (counters["filled"] < trained.rules.history_rows) | (clock["resting"] > 0)
    found = [
        Status("warming up" if is_warming else "scoring", None if time == NEVER else time)
        for is_warming, time in zip(warming.tolist(), clock["done"].tolist(), strict=True)
    ]
    for index in clock["stopped"].nonzero()[0]:
        found[index].activity = "stopped"
    for index in counters["silent"].nonzero()[0]:
        found[index].activity = "silent"
    for index in (clock["muted_until"] > clock["done"]).nonzero()[0]:
        found[index].activity, found[index].muted_until = "muted", int(clock["muted_until"][index])
    for index in counters["frozen"].nonzero()[0]:
        found[index].frozen = True
    for index, sensor in zip(*state.probes["lost"][slots].nonzero(), strict=True):
        found[index].missing.append(trained.sensors[sensor])
    for index, kind in zip(*state.incidents["open"][slots].nonzero(), strict=True):
        found[index].open.append(KINDS[kind])
    return found
