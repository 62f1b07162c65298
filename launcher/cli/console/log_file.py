"""The file of `--logfile`."""

import errno
import os
from collections.abc import Callable
from pathlib import Path

from launcher.settings.options.server import LOG_FILE
from launcher.settings.paths import as_path
from launcher.settings.values import Settings, Source
from runtime.errors import UsageError
from runtime.logs.formats import FIRST_LINE
from runtime.logs.shared_file import append_rotating, older_path
from runtime.long_paths import resolved

ROTATION_BYTES = 32 << 20
_SUFFIXES_IN_CONFIGS = (".log", ".jsonl")
_FIRST_LINE_BYTES = 100


class LogFile:
    """It is opened for each write, so that logrotate may move it at any time."""

    def __init__(self, path: Path, complain: Callable[[str], None]) -> None:
        self._path = path
        self._complain = complain
        self._is_failing = False

    def write(self, lines: str) -> bool:
        try:
            append_rotating(self._path, lines.encode(errors="backslashreplace"), ROTATION_BYTES)
        except OSError as error:
            if not self._is_failing:
                self._complain(
                    f"Cannot write to {self._path}: {error.strerror}. "
                    "Log lines are lost until you fix that."
                )
            self._is_failing = True
        else:
            self._is_failing = False
        return not self._is_failing


def log_file_path(
    settings: Settings, notify: Callable[[list[str]], None], creates: bool = True
) -> Path | None:
    """A config from another machine may name a folder that is not here. It runs without."""
    if not settings[LOG_FILE]:
        return None
    is_from_config = settings.source(LOG_FILE) is Source.FILE
    try:
        return _checked(as_path(settings[LOG_FILE]).absolute(), is_from_config, creates)
    except UsageError as error:
        if not is_from_config:
            raise
        notify([f"{error.cause} No log file is written. {error.remedy}"])
        return None


def _checked(path: Path, is_from_config: bool, creates: bool) -> Path:
    """Clients choose some of what is written, so it must not reach a file that means something."""
    remedy = "Give --logfile the name of a new file, such as requests.log."
    try:
        if not is_from_config and (path.is_char_device() or path.is_fifo()):
            return path
        path = resolved(path)
        if is_from_config and path.suffix.lower() not in _SUFFIXES_IN_CONFIGS:
            raise UsageError(
                f"A config's logfile must end in .log or .jsonl, unlike {path}.", remedy
            )
        for each in (path, older_path(path)):
            if each.exists() and not (each.is_file() and _is_request_log(each)):
                raise UsageError(f"{each} exists, and is not a request log of Pannier's.", remedy)
        if creates:
            append_rotating(path, b"", ROTATION_BYTES)
        elif not os.access(path if path.exists() else path.parent.resolve(strict=True), os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    except (OSError, ValueError, RuntimeError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"Cannot write the log to {path}: {why}.", remedy) from None
    return path


def _is_request_log(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_FIRST_LINE_BYTES)
    return not start or bool(FIRST_LINE.match(start))
