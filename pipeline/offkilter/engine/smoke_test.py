"""Checks that a model runs, before anything depends on it."""

import numpy as np

from offkilter.data.columns import Readings
from offkilter.data.samples import Samples
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.engine import Engine
from offkilter.engine.score.sessions import Device
from offkilter.errors import InputError
from offkilter.protocol.commands import Accept


def smoke_test(trained: ModelArtifact, device: Device) -> Engine:
    """Score and learn one block. This also compiles the stages before they are needed."""
    rows = np.arange(sum(trained.window) + 1)
    values = np.tile(trained.stats.centre, (len(rows), 1))
    readings = Readings(trained.sensors, [""], 0 * rows, rows * (trained.timing.step or 1), values)
    try:
        engine = Engine(trained, device=device)
        slots = engine.admit(readings.assets)
        engine.step(Samples.of(readings), slots)
        engine.flush(slots)
        engine.report_silence(slots, np.zeros(1))
        engine.apply(Accept(id="", subject="", by="", time=0), slots[0])
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no other base in common.
        raise InputError(f"the model {trained.version} does not run: {error}") from error
    engine.release(slots)
    return engine
