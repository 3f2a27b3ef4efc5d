"""Sums up assets' state for operators."""

from offkilter.data.columns import Array
from offkilter.engine.align.timing import NEVER
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.incidents.transitions import OPEN
from offkilter.engine.state.fields import State
from offkilter.protocol.events import KINDS
from offkilter.protocol.status import Status


def statuses(state: State, trained: ModelArtifact, slots: Array) -> list[Status]:
    clocks = state.clocks[slots]
    is_filling = state.counts["filled"][slots] < trained.window.history_rows
    warming = (is_filling | (clocks["restart_rows_left"] > 0)).tolist()
    found = [
        Status("warming up" if is_warming else "scoring", None if time == NEVER else time)
        for is_warming, time in zip(warming, clocks["last_row_time"].tolist(), strict=True)
    ]
    # Most assets have nothing more to say, so we visit only those that do.
    for asset in clocks["is_off"].nonzero()[0]:
        found[asset].activity = "stopped"
    for asset in state.health["is_silent"][slots].nonzero()[0]:
        found[asset].activity = "silent"
    for asset in (clocks["muted_until"] > clocks["last_row_time"]).nonzero()[0]:
        found[asset].activity, found[asset].muted_until = "muted", int(clocks["muted_until"][asset])
    for asset in state.is_frozen[slots].nonzero()[0]:
        found[asset].frozen = True
    for asset, sensor in zip(*state.sensor_health["reported_fault"][slots].nonzero(), strict=True):
        found[asset].missing.append(trained.sensors[sensor])
    for asset, kind in zip(*(state.incidents["phase"][slots] == OPEN).nonzero(), strict=True):
        found[asset].open.append(KINDS[kind])
    return found
