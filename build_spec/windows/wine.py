"""A Wine prefix in which Pannier's libraries load, and running Windows' Python there."""

import contextlib
import os
import shutil
import stat
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from build_spec.steps import (
    CHECKOUT,
    cache_folder,
    cached_folder,
    run_step,
    wait_through_interrupts,
)
from build_spec.windows import mingw

# They make up for what Wine lacks, so they belong to the prefix and never to the executable.
SHIMS = sorted(Path(__file__).with_name("shims").glob("*.c"))
_SETTINGS = r"""REGEDIT4

[HKEY_CURRENT_USER\Software\Wine]
"Version"="win10"

[HKEY_CURRENT_USER\Software\Wine\DllOverrides]
"mscms"="native,builtin"
"ucrtbase"="native,builtin"

[HKEY_CURRENT_USER\Software\Wine\WineDbg]
"ShowCrashDialog"=dword:00000000
"""
_REMEDY = "Check that `wine --version` works, and that 1 GB of disk is free."
_SERVER_LINGERS_S = 10


def windows_path(path: Path) -> str:
    """Wine shows the whole file system as this drive."""
    return str(PureWindowsPath("Z:", path.absolute()))


def shared_prefix(python: Path) -> Path:
    recipe = (_SETTINGS, [path.read_text() for path in SHIMS])
    return cached_folder("wine-prefix", recipe, lambda folder: create_prefix(folder, python))


def create_prefix(prefix: Path, python: Path, variables: Mapping[str, str] | None = None) -> None:
    prefix.mkdir(exist_ok=True)
    (settings := prefix / "settings.reg").write_text(_SETTINGS)
    # Wine links Desktop, Documents and the like to the home folder, where tests must not write.
    alone = {**_variables(prefix), "HOME": str(prefix), "DISPLAY": "", **(variables or {})}
    run_step("Making a Wine prefix", ("wine", "regedit", "/S", settings), _REMEDY, alone)
    system = prefix / "drive_c" / "windows" / "system32"
    # Wine's own lacks the complex arithmetic that numpy links.
    (system / "ucrtbase.dll").unlink()
    shutil.copy(python / "ucrtbase.dll", system)
    for source in SHIMS:
        library = system / f"{source.stem}.dll"
        library.unlink(missing_ok=True)
        run_step(f"Compiling {library.name}", (mingw.CC, "-shared", "-o", library, source), _REMEDY)


@dataclass(frozen=True)
class Wine:
    prefix: Path
    # The folder of python.exe.
    python: Path
    engine_package: Path

    def python_command(self, *arguments: object) -> list[str]:
        return ["wine", str(self.python / "python.exe"), *map(str, arguments)]

    def variables(self) -> dict[str, str]:
        return {
            **_variables(self.prefix),
            "WINEPATH": ";".join(map(windows_path, (self.python, self.python / "Library" / "bin"))),
            "PYTHONPATH": ";".join(map(windows_path, (CHECKOUT, self.engine_package))),
            # The packages come without bytecode.
            "PYTHONDONTWRITEBYTECODE": "",
            "PANNIER_BUILD_CACHE": windows_path(cache_folder()),
        }

    def start_services(self, variables: Mapping[str, str] | None = None) -> None:
        """Left to the first program, they would hold its output open for as long as they live."""
        for command in (("wineserver", f"-p{_SERVER_LINGERS_S}"), ("wine", "cmd", "/c", "exit")):
            subprocess.run(
                command,
                env={**os.environ, **self.variables(), **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def end_all(self) -> None:
        """Every program in the prefix."""
        for flag in ("--kill", "--wait"):
            subprocess.run(("wineserver", flag), env={**os.environ, **self.variables()})

    def run_python(
        self,
        arguments: Sequence[object],
        variables: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> int:
        self.start_services(variables)
        with contextlib.ExitStack() as relays:
            stdout, stderr = (_as_pipe(descriptor, relays) for descriptor in (1, 2))
            with subprocess.Popen(
                self.python_command(*arguments),
                env={**os.environ, **self.variables(), **(variables or {})},
                cwd=cwd,
                stdout=stdout,
                stderr=stderr,
            ) as child:
                return wait_through_interrupts(child)


def _variables(prefix: Path) -> dict[str, str]:
    return {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": os.environ.get("WINEDEBUG", "-all"),
        # No offer to download Mono and Gecko, and no entries in this desktop's menu.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
        # Files get UTF-8 names, and programs the ANSI code page of an English Windows.
        "LC_ALL": "C.UTF-8",
    }


def _as_pipe(descriptor: int, relays: contextlib.ExitStack) -> int:
    """Python under Wine cannot start with its output in a file that Linux opened."""
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        return descriptor
    relay = subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=descriptor, process_group=0)
    assert relay.stdin
    relays.enter_context(relay)
    return relay.stdin.fileno()
