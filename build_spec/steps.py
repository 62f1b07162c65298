"""Running set-up's slow steps: one process at a time for each, logged, with progress."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from build_spec.prerequisites import SetupError
from build_spec.stub.locks import try_exclusive

CHECKOUT = Path(__file__).resolve().parent.parent
CONSTRAINTS = CHECKOUT / "build_spec" / "constraints.txt"
CHECK_NETWORK = "Check the connection to your package index, and run the same command again."
_NINJA_PROGRESS = re.compile(r"\s*\[(\d+)/(\d+)\] ")
_SHOWN_LOG_LINES = 15


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def cache_folder() -> Path:
    """Outside the checkout, so that every clone shares one build."""
    if chosen := os.environ.get("PANNIER_BUILD_CACHE"):
        return Path(chosen).expanduser().absolute()
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(base or Path.home() / ".cache") / "pannier-build"


def python_of(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def create_environment(folder: Path, clear: bool) -> None:
    venv.create(folder, clear=clear, with_pip=True, symlinks=os.name != "nt")


def pip(environment: Path, *arguments: object) -> list[object]:
    return [python_of(environment), "-m", "pip", "--disable-pip-version-check", *arguments]


@contextmanager
def exclusive(name: str) -> Iterator[None]:
    """The system drops the lock with its process, so a killed run leaves none behind."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with (cache_folder() / f"{name}.lock").open("a") as file:
        if not try_exclusive(file.fileno()):
            say("Waiting for another run.py to finish setting up.")
            while not try_exclusive(file.fileno()):
                time.sleep(0.5)
        yield


def digest(*recipe: object) -> str:
    return hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]


def cached_folder(name: str, recipe: object, make: Callable[[Path], None]) -> Path:
    """Made once for each recipe, and in place, as some of what goes in cannot be moved."""
    folder = cache_folder() / f"{name}-{digest(recipe)}"
    with exclusive(folder.name):
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / "done").touch()
    return folder


def wait_through_interrupts(child: subprocess.Popen[bytes]) -> int:
    """Ctrl-C reaches both processes, and the child decides."""
    while True:
        try:
            return child.wait()
        except KeyboardInterrupt:
            continue


def run_step(
    title: str,
    command: Sequence[object],
    remedy: str,
    environment: Mapping[str, str] | None = None,
) -> None:
    say(f"{title}...")
    lines = []
    progress = _Progress(title)
    with subprocess.Popen(
        [str(word) for word in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env={**os.environ, **(environment or {})},
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            if match := _NINJA_PROGRESS.match(line):
                progress.show(int(match[1]), int(match[2]))
    progress.end()
    if process.returncode:
        log = cache_folder() / "failed-step.log"
        log.write_text("".join(lines), encoding="utf-8")
        errors = [line for line in lines if "error" in line.lower()] or lines
        shown = "".join(line[:300].rstrip() + "\n" for line in errors[-_SHOWN_LOG_LINES:])
        raise SetupError(f"{title} failed.\n{shown}The whole log is in {log}", remedy)


class _Progress:
    def __init__(self, title: str) -> None:
        self._title = title
        self._started_at = time.monotonic()
        self._shown_tenths = -1

    def show(self, done: int, total: int) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._started_at), 60)
        line = f"  {self._title}: {done} of {total} steps, {minutes}:{seconds:02}"
        tenths = done * 10 // total
        if sys.stderr.isatty():
            print(f"\r{line} ", end="", file=sys.stderr, flush=True)
        elif tenths != self._shown_tenths:
            say(line)
        self._shown_tenths = tenths

    def end(self) -> None:
        if self._shown_tenths >= 0 and sys.stderr.isatty():
            say("")
