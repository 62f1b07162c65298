"""Finds marks in text that arrives in pieces."""

from collections.abc import Sequence


def split_at_mark(text: str, marks: Sequence[str]) -> tuple[str, str, str]:
    """What is before the first mark, the mark, and the rest.

    With no mark, the rest is the end of the text that may yet become one.
    """
    if found := [(start, mark) for mark in marks if (start := text.find(mark)) >= 0]:
        start, mark = min(found)
        return text[:start], mark, text[start + len(mark) :]
    places = range(max(0, len(text) - max(map(len, marks), default=0)), len(text))
    safe = next((at for at in places if any(x.startswith(text[at:]) for x in marks)), len(text))
    return text[:safe], "", text[safe:]
