"""Keeps banned phrases out of a reply, by holding tokens back until they are known to be free."""

import codecs
from bisect import bisect_right
from collections.abc import Iterable

from runtime.engine.sampling.stops import unfinished_match
from runtime.protocol import TokenLogprob


class PhraseBans:
    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = sorted({phrase.lower() for phrase in phrases if phrase})
        self._held: list[TokenLogprob] = []

    def add(self, token: TokenLogprob) -> tuple[list[TokenLogprob], int]:
        """The tokens that are now free; and how many, this one included, must be taken back."""
        if not self._phrases:
            return [token], 0
        self._held.append(token)
        text, starts, whole = self._text()
        if found := [start for phrase in self._phrases if (start := text.find(phrase)) >= 0]:
            first = bisect_right(starts, min(found)) - 1
            # A character belongs to the token that it begins in.
            while not whole[first]:
                first -= 1
            taken_back = len(self._held) - first
            del self._held[first:]
            return [], taken_back
        safe = unfinished_match(text, self._phrases)
        count = max(x for x, start in enumerate(starts) if start <= safe and whole[x])
        free, self._held = self._held[:count], self._held[count:]
        return free, 0

    def finish(self) -> list[TokenLogprob]:
        free, self._held = self._held, []
        return free

    def _text(self) -> tuple[str, list[int], list[bool]]:
        """With, for each edge of a token, its place, and whether no character spans it."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        text, starts, whole = "", [0], [True]
        for token in self._held:
            text += decoder.decode(token.piece).lower()
            starts.append(len(text))
            whole.append(not decoder.getstate()[0])
        return text, starts, whole
