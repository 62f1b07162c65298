"""What the window opens with."""

from dataclasses import dataclass

from launcher.settings.values import Settings
from runtime.errors import PannierError


@dataclass(frozen=True)
class Opening:
    # What the command line said.
    settings: Settings
    launch_at_once: bool = False
    # Why its config could not be read.
    fault: PannierError | None = None
