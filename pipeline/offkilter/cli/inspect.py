"""`offkilter inspect`."""

from offkilter.errors import InputError


def inspect() -> None:
    """Not built yet."""
    raise InputError("this command is not built yet")
