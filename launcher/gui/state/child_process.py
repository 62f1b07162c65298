"""A module of ours as the window's child."""

import json
import logging

from PySide6.QtCore import QObject, QProcess, QTimer, Signal

from launcher import events
from runtime.bundle import module_command

_STOPPING_MS = 5000
_KEPT_UNFINISHED_BYTES = 1000

logger = logging.getLogger(__name__)


class ChildProcess(QObject):
    """The child ends when its stdin closes, so it cannot outlive the window."""

    # With one of launcher.events.
    happened = Signal(object)
    # With each line that is no event.
    logged = Signal(str)
    # With the exit code, and whether it crashed or was killed.
    ended = Signal(int, bool)
    # With the system's reason. `ended` does not follow.
    failed_to_start = Signal(str)

    def __init__(self, parent: QObject, module: str) -> None:
        super().__init__(parent)
        self._module = module
        self._unfinished_line = b""
        self._was_told_to_end = False
        self._process = QProcess(self)
        self._process.readyReadStandardOutput.connect(self._read_events)
        self._process.readyReadStandardError.connect(self._read_log)
        self._process.finished.connect(self._finished)
        self._process.errorOccurred.connect(self._met_error)
        self._last_resort = QTimer(self, singleShot=True, interval=_STOPPING_MS)
        self._last_resort.timeout.connect(self._process.kill)

    @property
    def running(self) -> bool:
        return self._process.state() is not QProcess.ProcessState.NotRunning

    @property
    def pid(self) -> int:
        return self._process.processId()

    def start(self, orders: object) -> None:
        """`orders` go to its stdin as JSON: anyone on the machine can read arguments."""
        self._was_told_to_end = False
        program, *arguments = module_command(self._module)
        self._process.start(program, arguments)
        self._process.write(json.dumps(orders).encode() + b"\n")

    def stop(self) -> None:
        """It gets a few seconds to tidy up."""
        self._was_told_to_end = True
        self._process.closeWriteChannel()
        self._last_resort.start()

    def kill(self) -> None:
        """Returns once it is gone."""
        self._was_told_to_end = True
        self._process.kill()
        self._process.waitForFinished(_STOPPING_MS)

    def _read_events(self) -> None:
        while self._process.canReadLine():
            line = bytes(self._process.readLine().data())
            try:
                event = events.decode(line)
            except (ValueError, LookupError, TypeError, AttributeError):
                # Printed as Python started, before the child took the pipe for itself.
                self._log(line)
            else:
                self.happened.emit(event)

    def _read_log(self) -> None:
        data = self._unfinished_line + bytes(self._process.readAllStandardError().data())
        *lines, unfinished = data.split(b"\n")
        # A progress bar redraws its line for ever.
        redrawn = unfinished.rpartition(b"\r")[2]
        self._unfinished_line = redrawn or unfinished[-_KEPT_UNFINISHED_BYTES:]
        for line in lines:
            self._log(line)

    def _log(self, line: bytes) -> None:
        self.logged.emit(line.decode(errors="replace").rstrip())

    def _finished(self, code: int, status: QProcess.ExitStatus) -> None:
        self._last_resort.stop()
        last_words, self._unfinished_line = self._unfinished_line, b""
        if last_words.strip():
            self._log(last_words)
        crashed = status is QProcess.ExitStatus.CrashExit
        if crashed and not self._was_told_to_end:
            logger.error("%s was killed, or crashed (signal or status %d).", self._module, code)
        self.ended.emit(code, crashed)

    def _met_error(self, error: QProcess.ProcessError) -> None:
        if error is QProcess.ProcessError.FailedToStart:
            self._last_resort.stop()
            logger.error("%s could not be started: %s", self._module, self._process.errorString())
            self.failed_to_start.emit(self._process.errorString())
