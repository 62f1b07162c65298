"""Ends a reply's reasoning once that has used up its share of the tokens."""

from collections import deque

from runtime.native.vocabulary import Vocabulary
from runtime.protocol import ThinkingBudget

# More than any mark, with the white space that may come before it.
_TAIL_BYTES = 64


class ThinkingLimit:
    def __init__(self, budget: ThinkingBudget, reply_tokens: int, vocabulary: Vocabulary) -> None:
        self._marks = budget.marks
        self._vocabulary = vocabulary
        self._tokens_left = int(reply_tokens * budget.share)
        self._closing = budget.marks.get(budget.opened, "")
        self._tail = b""
        self._over = False
        self._forced: deque[int] = deque()

    def forced_token(self) -> int | None:
        if self._closing and not self._over and self._tokens_left <= 0:
            self._forced.extend(self._vocabulary.tokenize(f"\n{self._closing}"))
            self._over = True
        return self._forced.popleft() if self._forced else None

    def add(self, token: int) -> None:
        if self._over:
            return
        tail = self._tail + self._vocabulary.piece(token, True)
        text, self._tail = tail.decode(errors="ignore"), tail[-_TAIL_BYTES:]
        if self._closing:
            self._tokens_left -= 1
            self._over = self._closing in text
        else:
            opened = (end for start, end in self._marks.items() if text.lstrip().startswith(start))
            self._closing = next(opened, "")
            # Reasoning comes first or not at all.
            self._over = not self._closing and len(tail) >= _TAIL_BYTES
