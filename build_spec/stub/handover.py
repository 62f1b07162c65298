"""What the build, the stub and the application must agree on."""

import os
import signal
import sys

PAYLOAD_ENTRY = "payload.zip"
# It holds the payload's name. The bootloader unpacks in alphabetical order, so it comes first,
# and marks even a half-made temporary folder as ours.
MARKER_FILE = "0-pannier-payload.txt"
APPLICATION_FILE = "pannier.exe" if os.name == "nt" else "pannier"

EXECUTABLE_VARIABLE = "_PANNIER_EXECUTABLE"
BOOTLOADER_VARIABLE = "_PANNIER_BOOTLOADER"


def restore_users_environment() -> dict[str, str]:
    """Takes out what PyInstaller's bootloader has set, and returns it."""
    prefixes = ("_PYI_", "LD_LIBRARY_PATH") if sys.platform == "linux" else ("_PYI_",)
    taken = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(prefixes)}
    if "LD_LIBRARY_PATH_ORIG" in taken:
        os.environ["LD_LIBRARY_PATH"] = taken["LD_LIBRARY_PATH_ORIG"]
    return taken


def end_quietly_on_interrupt() -> bool:
    """Until there is code to catch it, Ctrl-C would print a traceback. False if it is ignored."""
    if is_heard := signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return is_heard
