"""`offkilter console`."""

from offkilter.errors import InputError


def console() -> None:
    """Not built yet."""
    raise InputError("this command is not built yet")
