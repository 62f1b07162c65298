"""The few flags that belong to one command, and are no settings."""

import re
from collections.abc import Sequence
from itertools import takewhile

from launcher.settings.command_line import Parser
from runtime.errors import UsageError


def split_own_flags(
    arguments: Sequence[str], switches: Sequence[str], valued: Sequence[str] = ()
) -> tuple[dict[str, str], list[str]]:
    """The given ones by flag, and the other words."""
    parser = Parser(add_help=False, allow_abbrev=False)
    for flag in switches:
        parser.add_argument(flag, dest=flag, action="store_const", const="")
    for flag in valued:
        parser.add_argument(flag, dest=flag)
    given, rest = parser.parse_known_args(arguments)
    return {flag: value for flag, value in vars(given).items() if value is not None}, rest


def positionals(words: Sequence[str], command: str) -> list[str]:
    """For a command that takes no settings."""
    if flag := next((word for word in words if word.startswith("-")), None):
        raise UsageError(f"{command} does not take {flag}.", f"See pannier {command} --help.")
    return [*words]


def split_words(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """For a command that takes settings too: the words before the first flag, and the rest."""
    words = [*takewhile(lambda word: not re.match(r"--?[a-z][\w-]*(=|$)", word), arguments)]
    return words, [*arguments[len(words) :]]
