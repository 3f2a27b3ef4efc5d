"""Turns silence, and sensors that are missing, stuck or of bad quality, into `data` incidents."""

import numpy as np

from offkilter.engine.batch import compiled
from offkilter.engine.incidents import CLOSED, OPENED, UPDATED, Change, begin, report
from offkilter.engine.state import ACTUAL, DATA, EXPECTED, SILENT, SOUND, STUCK, WEIGHT, State
from offkilter.engine.trained import Normal

# Flawed rows count up to this and sound ones count down, so a flickering sensor is one incident.
LOST_ROWS = 28
SOUND_WORTH = 2
MIN_ROWS = 3  # an asset that has never sent more is not missed


@compiled
def check_sensors(
    state: State, normal: Normal, slot: int, row: int, time: int, changes: list[Change]
) -> None:
    """Count a row for or against each sensor, and report what that changes."""
    lost = newly_lost = ailing = False
    for probe in state.probes[slot]:
        if probe.flaw == SOUND:
            probe.doubt = max(probe.doubt - SOUND_WORTH, 0)
        else:
            probe.doubt = LOST_ROWS if probe.flaw == STUCK else min(probe.doubt + 1, LOST_ROWS)
        if probe.doubt == LOST_ROWS and not probe.lost:
            probe.lost, newly_lost = probe.flaw, True
        elif not probe.doubt:
            probe.lost = SOUND
        lost |= probe.lost != SOUND
        ailing |= probe.doubt > 0
    state.counters[slot].ailing = ailing
    if newly_lost:
        changes.append(_tell(state, normal, slot, row, time, time))
    elif state.incidents[slot, DATA].open and not lost:
        changes.append(report(state, slot, DATA, CLOSED, row, time))


@compiled
def fall_silent(state: State, normal: Normal, slot: int, row: int, since: int, time: int) -> Change:
    state.counters[slot].silent = 1
    return _tell(state, normal, slot, row, since, time)


@compiled
def end_silence(state: State, normal: Normal, slot: int, row: int, time: int) -> Change:
    state.counters[slot].silent = 0
    for probe in state.probes[slot]:
        if probe.lost:
            return _tell(state, normal, slot, row, time, time)
    return report(state, slot, DATA, CLOSED, row, time)


@compiled
def _tell(state: State, normal: Normal, slot: int, row: int, since: int, time: int) -> Change:
    """Open or update the incident, naming every sensor that is lost."""
    incident, evidence = state.incidents[slot, DATA], state.evidence[slot, DATA]
    action, silent = UPDATED if incident.open else OPENED, state.counters[slot].silent
    if not incident.open:
        begin(state, slot, DATA, since)
    incident.peak, incident.cause = 1.0, SILENT if silent else SOUND
    for sensor, probe in enumerate(state.probes[slot]):
        scale, centre = normal.scale[sensor], normal.centre[sensor]
        incident.cause = incident.cause or probe.lost
        frozen = probe.lost == STUCK and not silent
        evidence[WEIGHT, sensor] = silent or probe.lost != SOUND
        evidence[ACTUAL, sensor] = probe.held * scale + centre if frozen else np.nan
        evidence[EXPECTED, sensor] = state.level[slot, sensor] * scale + centre
    return report(state, slot, DATA, action, row, time)
