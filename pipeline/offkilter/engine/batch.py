"""What the compiled steps of the engine share."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import numba

from offkilter.data.columns import Array

Function = TypeVar("Function", bound=Callable[..., object])

SENT, HELD, IDLE = range(3)  # a row was sent, repeats the last, or is of an asset that is off
TAKEN_STEPS, REFUSED_STEPS = range(2)


def compiled(function: Function) -> Function:
    """Compile with Numba on first use, and keep the machine code for later starts."""
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """For a step that is taken at every row, where a call would cost more than its work."""
    return cast(Function, numba.njit(cache=True, error_model="numpy", forceinline=True)(function))


class Rows(NamedTuple):
    """Rows on the grid, by asset and time."""

    bounds: Array  # [assets + 1] each asset's rows
    time: Array  # [rows]
    values: Array  # [rows, sensors] NaN where none came, and infinite where its quality was bad
    origin: Array  # [rows] of the row's last value; -1 if HELD
    mode: Array  # [rows]
    missed: Array  # [rows] how many rows a gap just before this one swallowed
    silence: Array  # [rows, 2] if that gap was a silence: when it began, and when it became one


class Batch(NamedTuple):
    """The columns of one batch: those of its rows, and those that scoring writes."""

    time: Array
    values: Array
    mode: Array
    missed: Array
    silence: Array
    overdue: Array  # [rows, sensors] has no value that can be used
    score: Array  # [rows]
    anomaly: Array  # [rows]
    expected: Array  # [rows, sensors]
    blame: Array  # [rows, sensors]
    steps: Array  # [2] adaptation steps taken and refused
