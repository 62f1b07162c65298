"""Gets the application ready, and hands over to it."""

import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn

from build_spec.stub import cache, handover, locks
from build_spec.stub.notices import Refusal, Teller

_REFUSED = 2
_LAST_STANDARD_STREAM = 2


def main() -> int:
    _open_closed_streams()
    arguments, bootloader = sys.argv[1:], os.getppid()
    handover.restore_users_environment()
    temporary = Path(vars(sys)["_MEIPASS"])
    window_is_coming = not arguments or "--showgui" in arguments
    teller = Teller(window_is_coming)
    try:
        name = (temporary / handover.MARKER_FILE).read_text(encoding="ascii")
        marker_held = locks.hold(temporary / handover.MARKER_FILE)
        cache.sweep_temporary(temporary)
        executable = Path(sys.executable)
        if (target := _unpack_target(arguments)) is not None:
            cache.unpack_to(target, executable, teller)
            print(target / handover.APPLICATION_FILE)
            return 0
        folder, held = cache.ready_copy(cache.cache_root(), name, executable, teller)
        os.environ[handover.EXECUTABLE_VARIABLE] = str(executable)
        os.environ[handover.BOOTLOADER_VARIABLE] = str(bootloader)
        command = [str(folder / handover.APPLICATION_FILE), *arguments]
        if sys.platform == "win32":
            from build_spec.stub.windows import run_application

            return run_application(command, window_is_coming)
        _empty(temporary)
        _become(command, [held, marker_held])
    except Refusal as refusal:
        teller.say(str(refusal))
        if sys.platform == "win32":
            from build_spec.stub.windows import keep_console_open

            keep_console_open()
        return _REFUSED


def _open_closed_streams() -> None:
    """Or our lock files would take their numbers, and the log would be written into one."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _LAST_STANDARD_STREAM:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _empty(temporary: Path) -> None:
    """Nothing needs these from here on, so not even a SIGKILL will leave them behind.

    The folder stays, with its marker, because the bootloader complains if it is gone.
    """
    for path in temporary.iterdir():
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.name != handover.MARKER_FILE:
            path.unlink()


def _become(command: list[str], held: list[int]) -> NoReturn:
    for descriptor in held:
        os.set_inheritable(descriptor, True)
    try:
        os.execv(command[0], command)
    except OSError as error:
        raise Refusal(
            f"The system does not let {command[0]} run: {error.strerror}.",
            "Set PANNIER_HOME to a folder from which programs may run.",
        ) from None


def _unpack_target(arguments: list[str]) -> Path | None:
    """Seen to here, because it must work where the cache does not."""
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, equals, attached = word.partition("=")
        if flag == "--unpack":
            typed = attached if equals else following
            if not typed or typed.startswith("-"):
                raise Refusal("--unpack names no folder.", "Give it a new or empty one.")
            return cache.usable_folder(typed, "Give --unpack another folder.")
    return None
