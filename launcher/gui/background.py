"""The one route for slow work: it runs on a thread, and answers on the UI thread."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from runtime.errors import PannierError

T = TypeVar("T")
Failed = Callable[[PannierError], object]


class Background(QObject):
    """Jobs run side by side, so that one on a dead network drive holds up no other."""

    _answered = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._answered.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        self._unanswered = 0

    @property
    def idle(self) -> bool:
        return not self._unanswered

    def run(
        self, work: Callable[[], T], done: Callable[[T], object], failed: Failed | None = None
    ) -> None:
        self._unanswered += 1
        self._start(partial(self._work, work, done, failed))

    def _start(self, job: Callable[[], None]) -> None:
        threading.Thread(target=job, daemon=True).start()

    def _work(
        self, work: Callable[[], T], done: Callable[[T], object], failed: Failed | None
    ) -> None:
        answer: Callable[[], object]
        try:
            answer = partial(done, work())
        except Exception as error:
            explained = failed if isinstance(error, PannierError) else None
            answer = partial(explained or _raise, error)  # type: ignore[arg-type]
        # The window may have closed meanwhile.
        with contextlib.suppress(RuntimeError):
            self._answered.emit(answer)

    def _deliver(self, answer: Callable[[], object]) -> None:
        self._unanswered -= 1
        answer()


class Lane(Background):
    """Jobs run one after the other."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._waiting: deque[Callable[[], None]] = deque()
        self._busy = False

    def drop_waiting(self) -> None:
        self._unanswered -= len(self._waiting)
        self._waiting.clear()

    def _start(self, job: Callable[[], None]) -> None:
        self._waiting.append(job)
        self._advance()

    def _deliver(self, answer: Callable[[], object]) -> None:
        self._busy = False
        try:
            super()._deliver(answer)
        finally:
            self._advance()

    def _advance(self) -> None:
        if self._waiting and not self._busy:
            self._busy = True
            super()._start(self._waiting.popleft())


def _raise(error: Exception) -> None:
    raise error
