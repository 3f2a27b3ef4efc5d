"""Keeps a long-lived worker's memory flat, and its garbage collector off the hot path."""

import ctypes
import gc

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SPARE_BYTES = 2**25
_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")


def share_one_heap() -> None:
    if _IS_GLIBC:
        # Every rebalance starts new threads, and glibc would give them heaps that never shrink.
        _libc.mallopt(_M_ARENA_MAX, 1)
        # Each fetch's arrays would be handed back to the system, and faulted in again for the next.
        _libc.mallopt(_M_MMAP_THRESHOLD, _SPARE_BYTES)
        _libc.mallopt(_M_TRIM_THRESHOLD, 2 * _SPARE_BYTES)


def collect_seldom() -> None:
    """Fetches make many short-lived objects and no cycles: frequent collection finds nothing."""
    gc.freeze()
    gc.set_threshold(200_000)


def return_memory() -> None:
    gc.collect()  # a cycle may hold a producer or a fleet
    if _IS_GLIBC:
        _libc.malloc_trim(0)
