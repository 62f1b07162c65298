"""The headless server, as the window's child."""

import json
from enum import Enum, auto

from PySide6.QtCore import QObject, QProcess, QTimer, Signal

from launcher import events
from launcher.settings.records import to_record
from launcher.settings.values import Settings
from runtime.bundle import module_command

_STOPPING_MS = 5000
_LAUNCH_AGAIN = "Launch again. If that keeps happening, report it with Copy report."


class Phase(Enum):
    STOPPED = auto()
    STARTING = auto()
    SERVING = auto()
    STOPPING = auto()


class ServerProcess(QObject):
    """The child ends when its stdin closes, so it cannot outlive the window."""

    phase_changed = Signal()
    happened = Signal(object)
    logged = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.phase = Phase.STOPPED
        # Of the latest launch.
        self.settings = Settings()
        self.url = ""
        self.failure: events.Failure | None = None
        # The same, or one that the server got over.
        self.last_trouble: events.Failure | None = None
        self._unfinished_line = b""
        self._process = QProcess(self)
        self._process.readyReadStandardOutput.connect(self._read_events)
        self._process.readyReadStandardError.connect(self._read_log)
        self._process.finished.connect(self._ended)
        self._process.errorOccurred.connect(self._could_not_start)
        self._last_resort = QTimer(self, singleShot=True, interval=_STOPPING_MS)
        self._last_resort.timeout.connect(self._process.kill)

    @property
    def active(self) -> bool:
        return self.phase is not Phase.STOPPED

    @property
    def pid(self) -> int:
        return self._process.processId()

    def prepare(self, settings: Settings) -> None:
        """From here on the launch shows, and can be cancelled."""
        self.settings, self.url, self.failure, self.last_trouble = settings, "", None, None
        self._enter(Phase.STARTING)

    def start(self) -> None:
        if self.phase is Phase.STARTING and not self._has_child:
            program, *arguments = module_command("launcher.cli.for_window.server")
            self._process.start(program, arguments)
            # Not as arguments, which anyone on the machine can read.
            self._process.write(json.dumps(to_record(self.settings)).encode() + b"\n")

    def stop(self) -> None:
        if not self._has_child:
            self._enter(Phase.STOPPED)
        elif self.phase is not Phase.STOPPING:
            self._enter(Phase.STOPPING)
            self._process.closeWriteChannel()
            self._last_resort.start()

    @property
    def _has_child(self) -> bool:
        return self._process.state() is not QProcess.ProcessState.NotRunning

    def _read_events(self) -> None:
        while self._process.canReadLine():
            line = bytes(self._process.readLine().data())
            try:
                event = events.decode(line)
            except (ValueError, LookupError, TypeError, AttributeError):
                # Printed as Python started, before the child took the pipe for itself.
                self.logged.emit(line.decode(errors="replace").rstrip())
                continue
            if self.phase is not Phase.STOPPING:
                self._take(event)

    def _take(self, event: events.Event) -> None:
        if isinstance(event, events.Failure):
            self.failure, self.last_trouble = None if event.recovering else event, event
        self.happened.emit(event)
        if isinstance(event, events.Ready):
            self.url = event.url
            self._enter(Phase.SERVING)

    def _read_log(self) -> None:
        data = self._unfinished_line + bytes(self._process.readAllStandardError().data())
        *lines, unfinished = data.split(b"\n")
        # A progress bar redraws its line for ever.
        self._unfinished_line = unfinished.rpartition(b"\r")[2] or unfinished[-1000:]
        for line in lines:
            self.logged.emit(line.decode(errors="replace").rstrip())

    def _ended(self, code: int, status: QProcess.ExitStatus) -> None:
        self._last_resort.stop()
        crashed = status is QProcess.ExitStatus.CrashExit
        if self.phase is not Phase.STOPPING and not self.failure:
            if crashed:
                cause = f"The server was killed, or crashed (signal or status {code})."
            else:
                cause = (
                    f"The server ended with status {code}."
                    if code
                    else "The server was stopped from outside."
                )
            self._take(events.Failure(cause, _LAUNCH_AGAIN, []))
        self._enter(Phase.STOPPED)

    def _could_not_start(self, error: QProcess.ProcessError) -> None:
        if error is QProcess.ProcessError.FailedToStart:
            cause = f"The server could not be started: {self._process.errorString()}."
            self._take(events.Failure(cause, "Close Pannier, and start it again.", []))
            self._enter(Phase.STOPPED)

    def _enter(self, phase: Phase) -> None:
        if phase is not self.phase:
            self.phase = phase
            self.phase_changed.emit()
