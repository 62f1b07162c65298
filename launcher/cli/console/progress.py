"""A long job's progress on stderr: a bar in a terminal, and elsewhere a few plain lines."""

import signal
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from launcher.cli.console.terminal import say, show_notices
from launcher.progress import Progress
from launcher.texts import printable
from runtime.interrupts import interrupt_on_stop_signals

if TYPE_CHECKING:
    import rich.progress

# What the window runs too: from a command's arguments to its report.
Work = Callable[[Sequence[str], Progress], Mapping[str, Any]]


class TerminalProgress:
    def __init__(self, brief_s: float = 2) -> None:
        """A stage that is over within `brief_s` gets no lines of percentages."""
        self._brief_s = brief_s
        self._bar: rich.progress.Progress | None = None
        self._text, self._quarters, self._began_at = "", 0, 0.0

    def __enter__(self) -> "TerminalProgress":
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        self._clear()
        self._text = ""

    def stage(self, text: str, fraction: float = -1.0, detail: str = "") -> None:
        if text != self._text:
            self._clear()
            self._text, self._quarters = text, 0
            self._began_at = time.monotonic()
            if not sys.stderr.isatty():
                say(f"{text}...")
        if sys.stderr.isatty():
            self._draw(text, fraction, detail)
        elif (
            self._quarters < int(fraction * 4)
            and time.monotonic() >= self._began_at + self._brief_s
        ):
            self._quarters = int(fraction * 4)
            say(f"{text}: {self._quarters * 25}%")

    def say(self, line: str) -> None:
        self._clear()
        say(line)

    def notices(self, notices: Iterable[str]) -> None:
        self._clear()
        show_notices(notices)

    def _draw(self, text: str, fraction: float, detail: str) -> None:
        if not self._bar:
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
                progress.TextColumn("{task.fields[detail]}", markup=False),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            total = None if fraction < 0 else 1
            self._bar.add_task(printable(text), total=total, completed=0, detail="")
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=fraction, detail=printable(detail))

    def _clear(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


def in_terminal(work: Work, arguments: Sequence[str]) -> Mapping[str, Any]:
    # So that a job which is told to stop removes its draft, as after Ctrl-C.
    interrupt_on_stop_signals()
    # nohup ignores it, and that must hold.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with TerminalProgress() as progress:
        return work([word for word in arguments if word != "--json"], progress)
