"""`pannier register`: the menu entry, and opening configs and models with a double-click."""

import sys
from collections.abc import Sequence

from launcher.cli.console.terminal import say
from launcher.cli.own_flags import split_own_flags
from launcher.texts import printable
from runtime.bundle import own_command
from runtime.errors import UsageError

if sys.platform == "win32":
    from launcher.desktop import windows as desktop
else:
    from launcher.desktop import freedesktop as desktop


def run(arguments: Sequence[str]) -> int:
    own, rest = split_own_flags(arguments, ["--remove"])
    if rest:
        raise UsageError(f"register does not take {rest[0]}.", "Its only flag is --remove.")
    if sys.platform == "darwin":
        raise UsageError(
            "macOS gives menu entries and file types only to application bundles.",
            "Open files from the window, or run: pannier --showgui FILE",
        )
    if "--remove" in own:
        places = desktop.unregister()
        outcome = (
            "Pannier has been removed from the menu." if places else "Pannier was not registered."
        )
    else:
        places = desktop.register(own_command())
        outcome = (
            "Pannier is in the menu, and opens .kcpps, .kcppt and .gguf files. "
            f"If you move {own_command()[0]}, register it again."
        )
    for place in places:
        print(printable(place))
    say(outcome)
    return 0
