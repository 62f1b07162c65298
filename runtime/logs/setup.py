"""Sends a process's records to the log file, and leaves what it prints as it is."""

import logging
import os
from pathlib import Path

from runtime.logs.handler import BackgroundFileHandler
from runtime.logs.redaction import OWN_LOGGERS

_PATH_VARIABLE = "PANNIER_PARENTS_LOG"
# Others, such as the HTTP client's and uvicorn's access log, quote links and headers.
_LIBRARY_LOGGERS = ("uvicorn.error", "asyncio")

_handler: BackgroundFileHandler | None = None


def log_to(path: Path) -> None:
    global _handler
    earlier, _handler = _handler, BackgroundFileHandler(path)
    for name in (*OWN_LOGGERS, *_LIBRARY_LOGGERS):
        logger = logging.getLogger(name)
        if earlier:
            logger.removeHandler(earlier)
        logger.addHandler(_handler)
        # A library may give the root a handler that prints.
        logger.propagate = False
        if name in OWN_LOGGERS:
            logger.setLevel(logging.INFO)
        elif logging.lastResort:
            # It prints their errors to stderr only for as long as they have no handler.
            logger.addHandler(logging.lastResort)


def log_environment() -> dict[str, str]:
    """For our own children alone: the user's programs get the user's environment."""
    return {_PATH_VARIABLE: str(_handler.path)} if _handler else {}


def join_parents_log() -> None:
    if path := os.environ.get(_PATH_VARIABLE):
        log_to(Path(path))


def flushed_log() -> Path | None:
    """Waits briefly for the disk. None unless the file holds the latest record."""
    if not _handler:
        return None
    _handler.flush()
    return _handler.path if _handler.is_written else None
