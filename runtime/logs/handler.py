"""Hands records to a thread, so that a slow disk holds up nobody who logs."""

import logging
import sys
import threading
from pathlib import Path

from runtime.logs.redaction import RedactingFormatter
from runtime.logs.shared_file import append

MAX_UNWRITTEN_RECORDS = 1000
_FLUSH_PATIENCE_S = 2


class BackgroundFileHandler(logging.Handler):
    """A process that logs nothing starts no thread, and touches no file."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.setFormatter(RedactingFormatter())
        self.path = path
        self._changed = threading.Condition()
        self._unwritten: list[str] = []
        self._dropped = 0
        self._is_writing = self._was_written = self._is_stuck = False

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except Exception:
            # logging's own report would print the record's arguments to the terminal.
            text = self._own_record(f"{record.pathname}:{record.lineno} logs a broken message.")
        with self._changed:
            if len(self._unwritten) < MAX_UNWRITTEN_RECORDS:
                self._unwritten.append(text)
            else:
                self._dropped += 1
            # A thread that is started as Python ends never runs, and Python 3.11 waits for it.
            if not self._is_writing and not sys.is_finalizing():
                try:
                    threading.Thread(target=self._write, daemon=True).start()
                except RuntimeError:
                    # Python is shutting down, or memory has run out.
                    return
                self._is_writing = True

    def flush(self) -> None:
        """A disk that hangs is waited for only once."""
        with self._changed:
            if not self._is_stuck:
                is_idle = self._changed.wait_for(lambda: not self._is_writing, _FLUSH_PATIENCE_S)
                self._is_stuck = not is_idle

    @property
    def is_written(self) -> bool:
        """Whether the latest record is in the file."""
        return self._was_written and not self._is_writing

    def _write(self) -> None:
        while texts := self._take():
            self._was_written = append(self.path, texts.encode(errors="backslashreplace"))

    def _take(self) -> str:
        with self._changed:
            texts, self._unwritten = self._unwritten, []
            if self._dropped:
                texts.append(self._own_record(f"{self._dropped} records were dropped."))
                self._dropped = 0
            if not texts:
                self._is_writing = self._is_stuck = False
                self._changed.notify_all()
            return "".join(texts)

    def _own_record(self, message: str) -> str:
        return self.format(logging.LogRecord(__name__, logging.WARNING, "", 0, message, (), None))
