"""Opens the window, or says why it cannot. Qt is imported only once there is a display."""

import os
import re
import sys
from collections.abc import Callable

from launcher.gui.opening import Opening
from runtime.errors import UsageError

# What Qt's wheels leave to the system, under X11 and Wayland.
DEBIAN_PACKAGES = (
    "libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libxcb-cursor0 "
    "libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 libwayland-cursor0"
)
_FEDORA_PACKAGES = (
    "libglvnd-egl libglvnd-glx glib2 fontconfig dbus-libs libxkbcommon-x11 xcb-util-cursor "
    "xcb-util-wm xcb-util-keysyms libwayland-cursor"
)
_MISSING_LIBRARY = re.compile(r"(lib[\w.+-]+): cannot open shared object")

WithoutWindow = Callable[[UsageError], int]


class NoDisplay(UsageError):
    pass


def open_window(opening: Opening, without_window: WithoutWindow) -> int:
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform not in ("win32", "darwin") and not any(map(os.environ.get, variables)):
        cause = "The window cannot open: there is no display."
        return without_window(NoDisplay(cause, "Start Pannier on a desktop, or over ssh -X."))
    try:
        from launcher.gui.application import run_application
    except ImportError as error:
        return without_window(why_qt_failed(str(error)))
    return run_application(opening, lambda reason: without_window(why_qt_failed(reason)))


def why_qt_failed(reason: str) -> UsageError:
    if missing := _MISSING_LIBRARY.search(reason):
        return UsageError(
            f"The window cannot open: the system library {missing[1]} is missing.",
            f"On Debian or Ubuntu: sudo apt install {DEBIAN_PACKAGES}. "
            f"On Fedora: sudo dnf install {_FEDORA_PACKAGES}.",
        )
    if re.search("could not connect to display|Failed to create wl_display", reason):
        display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY", "")
        return NoDisplay(
            f"The window cannot open: the display {display} does not answer.",
            "Start Pannier on a desktop, as the user who is logged in there, or over ssh -X.",
        )
    first_line = reason.strip().partition("\n")[0].rstrip(".")
    variables = sorted(name for name in os.environ if name.startswith("QT_"))
    remedy = f"Unset {', '.join(variables)}." if variables else "Install Pannier again."
    return UsageError(f"The window cannot open: {first_line}.", remedy)
