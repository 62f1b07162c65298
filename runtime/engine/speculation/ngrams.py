"""N-gram lookup: drafts what followed the same tokens earlier in the text."""

from array import array
from bisect import bisect_right

_KEY_TOKENS = 3
# Matches are told apart by these lengths, and each kind begins with this acceptance rate.
_MATCH_LENGTHS = (3, 4, 6, 10, 16)
_FIRST_PROBABILITIES = (0.2, 0.3, 0.45, 0.7, 0.9)
_LEARNING_RATE = 0.06


class NgramDrafter:
    """It learns from every token whether it would have been right, drafted or not."""

    def __init__(self, tokens: "array[int]") -> None:
        self._tokens = tokens
        self._probabilities = list(_FIRST_PROBABILITIES)
        # By three tokens: the place after their latest earlier occurrence.
        keys = zip(tokens, tokens[1:], tokens[2:-1], strict=False)
        self._places = dict(zip(map(hash, keys), range(_KEY_TOKENS, len(tokens)), strict=False))
        self._seen = len(tokens)
        # Of the draft for the next token, and how many tokens before it match.
        self._place = self._matched = 0
        self._look_up(len(tokens))

    def draft(self, most: int) -> list[tuple[int, float]]:
        """Each with its probability of being right if those before it are."""
        self._catch_up()
        drafted: list[tuple[int, float]] = []
        for token in self._tokens[self._place : self._place + most] if self._matched else ():
            if token < 0:
                break
            drafted.append((token, self._probabilities[_kind_of(self._matched + len(drafted))]))
        return drafted

    def _catch_up(self) -> None:
        tokens = self._tokens
        if len(tokens) < self._seen:
            # A ban has taken tokens back.
            self._seen, self._matched = len(tokens), 0
        for end in range(self._seen + 1, len(tokens) + 1):
            if self._matched:
                was_right, kind = tokens[self._place] == tokens[end - 1], _kind_of(self._matched)
                self._probabilities[kind] += _LEARNING_RATE * (
                    was_right - self._probabilities[kind]
                )
                self._place, self._matched = self._place + 1, (self._matched + 1) * was_right
            self._look_up(end)
        self._seen = len(tokens)

    def _look_up(self, end: int) -> None:
        tokens = self._tokens
        key = hash(tuple(tokens[max(0, end - _KEY_TOKENS) : end]))
        place, self._places[key] = self._places.get(key, end), end
        if self._matched or place >= end:
            return
        longest = min(place, _MATCH_LENGTHS[-1])
        matched = next(
            (n for n in range(longest) if tokens[place - 1 - n] != tokens[end - 1 - n]), longest
        )
        if matched >= _KEY_TOKENS:
            self._place, self._matched = place, matched


def _kind_of(matched: int) -> int:
    return bisect_right(_MATCH_LENGTHS, matched) - 1
