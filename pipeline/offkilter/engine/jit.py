"""Compiles the engine's stages with Numba, and caches the machine code for later starts."""

import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

_OWN_IMPORT = re.compile(r"^from (offkilter\.[\w.]+) import", re.MULTILINE)


def compiled(function: Function) -> Function:
    """Compile on first use."""
    return _jit(function)


def inlined(function: Function) -> Function:
    """Compile into each caller. This is for work at every row that costs less than a call."""
    return _jit(function, forceinline=True)


def _jit(function: Function, **options: Any) -> Function:
    # Numba notices a change only in the function's own file, though it builds in the functions
    # and constants of other files. It names the cache after the function, so we extend that name.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    jit = numba.njit(cache=True, error_model="numpy", **options)
    return cast(Function, jit(function))


@functools.cache
def _source_digest(module: str) -> str:
    """Hash the source of a module, and of every module of ours that it imports from."""
    source = Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")
    imported = map(_source_digest, _OWN_IMPORT.findall(source))
    return hashlib.sha256("".join([source, *imported]).encode()).hexdigest()[:12]
