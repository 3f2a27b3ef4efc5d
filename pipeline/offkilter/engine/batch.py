"""What the compiled steps of the engine share."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import numba

from offkilter.readings.columns import Array

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """Compile with Numba on first use, and keep the machine code for later starts."""
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))


class Batch(NamedTuple):
    """The columns of one batch: two read, the rest written."""

    time: Array  # [rows]
    values: Array  # [rows, sensors]
    overdue: Array  # [rows, sensors] missing for too long to go on with its last value
    score: Array  # [rows]
    anomaly: Array  # [rows]
    expected: Array  # [rows, sensors]
    blame: Array  # [rows, sensors]
