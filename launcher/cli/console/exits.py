"""Turns whatever ends a command into a message and an exit code."""

import errno
import os
import sys
from collections.abc import Callable

from launcher.cli.console.terminal import show_error
from runtime.errors import PannierError, UsageError

_INTERRUPTED = 130
_PIPE_CLOSED = 141


def explained(work: Callable[[], int]) -> int:
    try:
        return work()
    except PannierError as error:
        show_error(error)
        return error.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        # Or Python would complain again as it flushes stdout on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if _is_closed_pipe(error):
            return _PIPE_CLOSED
        show_error(UsageError(f"The system refused: {error}.", "Check free space and permissions."))
        return UsageError.exit_code


def _is_closed_pipe(error: OSError) -> bool:
    if sys.platform == "win32" and error.errno == errno.EINVAL:
        # Its C library has no better word for that. Other such errors name a file or a code.
        return not (error.filename or error.winerror)
    return isinstance(error, BrokenPipeError)
