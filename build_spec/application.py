"""Entry point of the unpacked application: the `pannier` command, or one of its children."""

import contextlib
import os
import runpy
import signal
import sys
import threading
import time
from pathlib import Path

from build_spec.stub import handover
from runtime import bundle

_WATCH_INTERVAL_S = 0.25
_ECHO_S = 0.2
_AS_IF_KILLED = 137


def main() -> int:
    # The loader has read its library path by now. Browsers and commands get the user's own.
    bundle.child_environment.update(handover.restore_users_environment())
    if sys.argv[1:2] == [bundle.CHILD_FLAG]:
        del sys.argv[:2]
        runpy.run_module(sys.argv[0], run_name="__main__")
        return 0
    hears_interrupts = handover.end_quietly_on_interrupt()
    bundle.executable = Path(os.environ.pop(handover.EXECUTABLE_VARIABLE, sys.executable))
    if bootloader := os.environ.pop(handover.BOOTLOADER_VARIABLE, ""):
        threading.Thread(target=_end_with, args=(int(bootloader),), daemon=True).start()
    from launcher.cli.main import main as run_command

    if hears_interrupts:
        _ignore_echoed_interrupts()
    return run_command()


def _end_with(bootloader: int) -> None:
    """It is the process that the user started, and so the one that they kill."""
    if sys.platform == "win32":
        import psutil

        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(bootloader).wait()
    else:
        while os.getppid() == bootloader:
            time.sleep(_WATCH_INTERVAL_S)
    os._exit(_AS_IF_KILLED)


def _ignore_echoed_interrupts() -> None:
    """Ctrl-C comes twice: from the terminal, and passed on by the bootloader."""
    last_at = -_ECHO_S

    def interrupt(*_: object) -> None:
        nonlocal last_at
        try:
            now = time.monotonic()
        except SystemError:
            # input() runs handlers once more on its way out, while the first is being raised.
            raise KeyboardInterrupt from None
        if now - last_at > _ECHO_S:
            last_at = now
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)


if __name__ == "__main__":
    raise SystemExit(main())
