"""The worker's log: as JSON if wanted, and never drowned by Faust and aiokafka."""

import logging
import sys

import structlog

_REPEAT_SECONDS = 10
# Our subclasses of Faust's services narrate their every step too, under their own modules' names.
_NARRATORS = ["faust", "mode", "aiokafka"] + [
    f"offkilter.worker.{module}" for module in ("app", "consumer", "table")
]


def use_json_logs() -> None:
    """From now on one JSON object a line on stderr, also for warnings and for a crash."""
    formatter = structlog.stdlib.ProcessorFormatter(
        processors=[
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.stdlib.add_log_level,
            structlog.stdlib.add_logger_name,
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,  # as text: local variables may hold secrets
            structlog.processors.EventRenamer("message"),
            structlog.processors.JSONRenderer(),
        ]
    )
    logging.basicConfig()
    for handler in logging.getLogger().handlers:
        handler.setFormatter(formatter)
    logging.captureWarnings(True)
    sys.excepthook = lambda *crash: logging.critical("the worker failed", exc_info=crash)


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
