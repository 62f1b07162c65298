"""Logs the errors that nothing caught. Python prints them as it always does."""

import logging
import sys
import threading
from types import TracebackType

from launcher.cli.console.terminal import say
from runtime import ENGINE, __version__
from runtime.logs.setup import flushed_log

logger = logging.getLogger(__name__)


def report_crashes() -> None:
    sys.excepthook = _report_crash
    threading.excepthook = _report_thread_crash


def _report_crash(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    sys.__excepthook__(kind, error, trace)
    if isinstance(error, Exception):
        logger.critical("Pannier %s, %s, crashed.", __version__, ENGINE, exc_info=error)
        where = f", with the log in {path}" if (path := flushed_log()) else "."
        say(f"Pannier hit an internal error. Please report it{where}")


def _report_thread_crash(failure: threading.ExceptHookArgs) -> None:
    if isinstance(failure.exc_value, Exception):
        logger.error("A thread crashed.", exc_info=failure.exc_value)
    threading.__excepthook__(failure)
