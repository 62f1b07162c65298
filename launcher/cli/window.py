"""`pannier`: the window, or the way to go on without one."""

from collections.abc import Callable

from launcher.cli.exits import explained
from launcher.cli.terminal import say, show_error, show_notices
from launcher.gui.opening import NoDisplay, open_window
from launcher.settings.options.run import SHOW_WINDOW
from launcher.settings.options.text import MODEL
from launcher.settings.options.workers import RPC_MODE
from launcher.settings.values import Settings
from runtime.errors import UsageError


def show_window(settings: Settings, run_headless: Callable[[Settings], int]) -> int:
    def go_on_without(why: UsageError) -> int:
        if not settings[MODEL] and settings[RPC_MODE] != "host":
            show_error(why)
            say("To serve without a window, run: pannier model.gguf --skiplauncher")
        # --starter asks for a window only where there is a display.
        elif settings[SHOW_WINDOW] or not isinstance(why, NoDisplay):
            show_notices([f"{why.cause} The model runs without it. {why.remedy}"])
        return run_headless(settings)

    return open_window(settings, lambda why: explained(lambda: go_on_without(why)))
