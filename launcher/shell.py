"""Commands that are shown for the user to paste."""

import re
import shlex
import sys
from collections.abc import Iterable

_NEEDS_NO_QUOTES = re.compile(r"[\w./\\:=+-]+")


def command_text(words: Iterable[object]) -> str:
    return " ".join(
        map(windows_quoted if sys.platform == "win32" else shlex.quote, map(str, words))
    )


def windows_quoted(word: str) -> str:
    """subprocess.list2cmdline would leave the shell's own signs bare, such as a pattern's |."""
    if _NEEDS_NO_QUOTES.fullmatch(word):
        return word
    # A backslash escapes only before a quote. A doubled quote keeps cmd within the quotes.
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'
