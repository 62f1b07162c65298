"""The headless server, as the window's child."""

from enum import Enum, auto

from PySide6.QtCore import QObject, Signal

from launcher import events
from launcher.gui.state.child_process import ChildProcess
from launcher.settings.records import to_record
from launcher.settings.values import Settings

_LAUNCH_AGAIN = "Launch again. If that keeps happening, report it with Copy report."


class Phase(Enum):
    STOPPED = auto()
    STARTING = auto()
    SERVING = auto()
    STOPPING = auto()


class ServerProcess(QObject):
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
        self._child = ChildProcess(self, "launcher.cli.for_window.server")
        self._child.happened.connect(self._hear)
        self._child.logged.connect(self.logged)
        self._child.ended.connect(self._ended)
        self._child.failed_to_start.connect(self._could_not_start)

    @property
    def active(self) -> bool:
        return self.phase is not Phase.STOPPED

    @property
    def pid(self) -> int:
        return self._child.pid

    def prepare(self, settings: Settings) -> None:
        """From here on the launch shows, and can be cancelled."""
        self.settings, self.url, self.failure, self.last_trouble = settings, "", None, None
        self._enter(Phase.STARTING)

    def start(self) -> None:
        if self.phase is Phase.STARTING and not self._child.running:
            self._child.start(to_record(self.settings))

    def stop(self) -> None:
        if not self._child.running:
            self._enter(Phase.STOPPED)
        elif self.phase is not Phase.STOPPING:
            self._enter(Phase.STOPPING)
            self._child.stop()

    def _hear(self, event: events.Event) -> None:
        if self.phase is not Phase.STOPPING:
            self._take(event)

    def _take(self, event: events.Event) -> None:
        if isinstance(event, events.Failure):
            self.failure, self.last_trouble = None if event.recovering else event, event
        self.happened.emit(event)
        if isinstance(event, events.Ready):
            self.url = event.url
            self._enter(Phase.SERVING)

    def _ended(self, code: int, crashed: bool) -> None:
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

    def _could_not_start(self, reason: str) -> None:
        cause = f"The server could not be started: {reason}."
        self._take(events.Failure(cause, "Close Pannier, and start it again.", []))
        self._enter(Phase.STOPPED)

    def _enter(self, phase: Phase) -> None:
        if phase is not self.phase:
            self.phase = phase
            self.phase_changed.emit()
