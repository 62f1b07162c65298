"""All output to the terminal. Results go to stdout; progress and notices go to stderr."""

import logging
import sys
from collections.abc import Iterable

from launcher.settings.notices import WARNING
from launcher.texts import printable
from runtime.errors import BadRequest, PannierError

logger = logging.getLogger(__name__)


def say(line: str) -> None:
    _write(printable(line))


def show_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        logger.warning("%s", notice)
        if notice.startswith(WARNING):
            _shout(notice)
        else:
            say(f"Note: {notice}")


def show_error(error: PannierError) -> None:
    if isinstance(error, BadRequest):
        # Its problem may quote the request.
        logger.error("A request was refused for its %s.", error.field)
    else:
        logger.error("%s", "\n".join([str(error), *error.details]))
    _shout(f"Error: {error.cause}")
    for line in error.details:
        say(f"  {line}")
    if error.remedy:
        say(error.remedy)


def write_reply(text: str) -> None:
    if sys.stdout.isatty():
        text = "\n".join(map(printable, text.replace("\r", "").split("\n")))
    print(text, end="", flush=True)


def _shout(line: str) -> None:
    if sys.stderr.isatty():
        # Windows' old console would print escape codes as they are.
        from rich.console import Console

        Console(stderr=True).out(printable(line), style="bold red", highlight=False)
    else:
        say(line)


def _write(line: str) -> None:
    # One write, because several threads log.
    sys.stderr.write(f"{line}\n")
    sys.stderr.flush()
