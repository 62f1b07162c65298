"""Turns whatever ends a command into a message and an exit code."""

import errno
import logging
import os
import sys
from collections.abc import Callable

from launcher import storage
from launcher.cli.console.crashes import report_crashes
from launcher.cli.console.terminal import show_error
from runtime.errors import EngineError, PannierError, UsageError
from runtime.logs.setup import log_to

_INTERRUPTED = 130
_PIPE_CLOSED = 141
_OUT_OF_RAM = (
    "Pannier itself ran out of memory in RAM.",
    "Close other programs, or raise the limit on memory that it runs under.",
)
_NO_THREAD = (
    "Pannier itself could not start a thread, for lack of RAM or of room for more threads.",
    "Close other programs, or raise the limits on memory and processes that it runs under.",
)

logger = logging.getLogger(__name__)


def explained(work: Callable[[], int]) -> int:
    """Every command, and every child of the window, starts here."""
    log_to(storage.log_path())
    report_crashes()
    try:
        return work()
    except PannierError as error:
        show_error(error)
        return error.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except MemoryError:
        show_error(EngineError(*_OUT_OF_RAM))
        return EngineError.exit_code
    except RuntimeError as error:
        # Python has no class for it.
        if str(error) != "can't start new thread":
            raise
        show_error(EngineError(*_NO_THREAD))
        return EngineError.exit_code
    except OSError as error:
        # Or Python would complain again as it flushes stdout on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if _is_closed_pipe(error):
            return _PIPE_CLOSED
        logger.exception("A call to the system failed.")
        show_error(UsageError(f"The system refused: {error}.", "Check free space and permissions."))
        return UsageError.exit_code


def _is_closed_pipe(error: OSError) -> bool:
    if sys.platform == "win32" and error.errno == errno.EINVAL:
        # Its C library has no better word for that. Other such errors name a file or a code.
        return not (error.filename or error.winerror)
    return isinstance(error, BrokenPipeError)
