"""A command such as `pull`, as the window's child."""

import contextlib
import json
from collections.abc import Sequence

from PySide6.QtCore import QObject, QProcess, QTimer, Signal

from launcher import events
from runtime.bundle import module_command

_STOPPING_MS = 5000
_KEPT_LOG_CHARACTERS = 400


class Job(QObject):
    """It runs one at a time. The child tidies up and ends when its stdin closes."""

    changed = Signal()
    # With events.Done or events.Failure; with None if it was cancelled.
    ended = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.active = self.is_cancelled = False
        self.stage = events.Stage("")
        self.notices: list[str] = []
        self._outcome: events.Done | events.Failure | None = None
        self._process = QProcess(self)
        self._process.readyReadStandardOutput.connect(self._read)
        self._process.finished.connect(self._end)
        self._process.errorOccurred.connect(self._could_not_start)
        self._last_resort = QTimer(self, singleShot=True, interval=_STOPPING_MS)
        self._last_resort.timeout.connect(self._process.kill)

    def start(self, words: Sequence[str]) -> None:
        self.active, self.is_cancelled, self._outcome = True, False, None
        self.stage, self.notices = events.Stage("Starting"), []
        program, *arguments = module_command("launcher.cli.for_window.job")
        self._process.start(program, arguments)
        # Not as arguments: a link may hold a secret.
        self._process.write(json.dumps(words).encode() + b"\n")
        self.changed.emit()

    def cancel(self) -> None:
        if self.active and not self.is_cancelled:
            self.is_cancelled, self.stage = True, events.Stage("Cancelling")
            self._process.closeWriteChannel()
            self._last_resort.start()
            self.changed.emit()

    def abandon(self) -> None:
        """For a job that writes nothing."""
        if self.active:
            self.is_cancelled = True
            self._process.kill()
            self._process.waitForFinished(_STOPPING_MS)

    def _read(self) -> None:
        while self._process.canReadLine():
            # Python may print as it starts, before the child has taken the pipe for itself.
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                self._take(events.decode(bytes(self._process.readLine().data())))
        self.changed.emit()

    def _take(self, event: events.Event) -> None:
        match event:
            case events.Stage() if not self.is_cancelled:
                self.stage = event
            case events.Notice(text):
                self.notices.append(text)
            case events.Done() | events.Failure():
                self._outcome = event

    def _could_not_start(self, error: QProcess.ProcessError) -> None:
        if error is QProcess.ProcessError.FailedToStart:
            self._end()

    def _end(self) -> None:
        self._last_resort.stop()
        log = bytes(self._process.readAllStandardError().data()).decode(errors="replace")
        said = (
            log.strip().rpartition("\n")[2][-_KEPT_LOG_CHARACTERS:] or self._process.errorString()
        )
        silence = events.Failure(f"It ended unexpectedly: {said}", "Try again.", [])
        self.active = False
        self.changed.emit()
        self.ended.emit(None if self.is_cancelled else self._outcome or silence)
