"""Finds the name that a mistyped one was meant to be."""

import difflib
import re
from collections.abc import Mapping

_COMPARED_CHARACTERS = 64


def nearest(typed: str, suggestions: Mapping[str, str], cutoff: float) -> str | None:
    """`suggestions` maps each known spelling to what to suggest. The first of equals wins."""
    wanted = _squeezed(typed[:_COMPARED_CHARACTERS])
    # "launch" is nearly "nolaunch", and the worst possible advice.
    known = {
        _squeezed(name): suggestion
        for name, suggestion in reversed(list(suggestions.items()))
        if _squeezed(name).startswith("no") == wanted.startswith("no")
    }
    close = difflib.get_close_matches(wanted, known, n=1, cutoff=cutoff)
    return known[close[0]] if close else None


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
