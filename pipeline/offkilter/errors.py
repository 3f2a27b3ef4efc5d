"""Errors that users can mend. Any other exception is a fault of ours."""


class InputError(ValueError):
    """Bad data, settings or files. The message names the cause and the mend."""
