"""What the stub says. After a double-click on Linux there is no terminal to say it in."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path


class Refusal(Exception):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"Error: {cause}\n{remedy}")


class Teller:
    def __init__(self, window_is_coming: bool) -> None:
        self._is_terminal = bool(sys.stderr and sys.stderr.isatty())
        has_desktop = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
        self._on_desktop = window_is_coming and has_desktop and not self._is_terminal

    def say(self, text: str) -> None:
        _write(f"{text}\n")
        if self._on_desktop:
            import subprocess

            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                subprocess.run(["notify-send", "Pannier", text], timeout=2, capture_output=True)

    def waiting(self) -> None:
        if self._is_terminal:
            _write("Waiting for another Pannier to finish unpacking.\n")

    def mending(self, count: int, folder: Path) -> None:
        _write(f"Restoring {count} missing or damaged file(s) in {folder}\n")

    def unpacking(self, folder: Path) -> Callable[[float], None]:
        self.say(f"Unpacking Pannier, this once, to {folder}")
        step, shown = (1 if self._is_terminal else 25), 0

        def show(fraction: float) -> None:
            nonlocal shown
            if (percent := int(fraction * 100) // step * step) > shown:
                shown = percent
                _write(f"Unpacking: {percent}%" + ("\r" if step == 1 and percent < 100 else "\n"))

        return show


def _write(text: str) -> None:
    if sys.stderr:
        with contextlib.suppress(OSError):
            sys.stderr.write(text)
            sys.stderr.flush()
