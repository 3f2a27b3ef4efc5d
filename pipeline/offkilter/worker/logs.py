"""Keeps Faust and aiokafka from drowning the worker's own log."""

import logging

_REPEAT_SECONDS = 10
# Our subclasses of Faust's services narrate their every step too, under their own modules' names.
_NARRATORS = ["faust", "mode", "aiokafka"] + [
    f"offkilter.worker.{module}" for module in ("app", "consumer", "table")
]


def quieten_libraries() -> None:
    for name in _NARRATORS:
        logging.getLogger(name).setLevel(logging.ERROR)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_NoRepeats())


class _NoRepeats(logging.Filter):
    """While a broker is away, aiokafka reports each of its many tries a second."""

    def __init__(self) -> None:
        super().__init__()
        self._last_said: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("aiokafka"):
            return True
        place = record.name, record.lineno
        if record.created < self._last_said.get(place, 0) + _REPEAT_SECONDS:
            return False
        self._last_said[place] = record.created
        return True
