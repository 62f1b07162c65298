"""A small model that guesses the large one's next tokens."""

import time
from array import array

from runtime.engine.slots import usable_prefix
from runtime.engine.speculation import BatchCosts
from runtime.native.batch import Chunk
from runtime.native.context import Context, Logits
from runtime.native.model import Model
from runtime.protocol import LoadSpec

_LEARNING_RATE = 0.05
# While it does not pay, it is tried again after this many steps, then twice as many, and so on.
_FIRST_PAUSE, _LONGEST_PAUSE = 16, 1024


class DraftModel:
    def __init__(self, spec: LoadSpec, vocabulary_size: int, most_tokens: int) -> None:
        self._model = Model(spec)
        self._context = Context(self._model, spec)
        self._context.warm_up()
        self._context_tokens = spec.context_tokens
        self._shared_tokens = min(vocabulary_size, self._model.vocabulary.size)
        self._most_tokens = most_tokens
        self._held = array("i")
        # Of a text longer than its context, it reads from here.
        self._start = 0
        self._chance, self._token_s = 0.7, 0.0
        self._pause, self._steps_left = _FIRST_PAUSE, 0

    def worthwhile_length(self, most: int, costs: BatchCosts, to_beat: float) -> int:
        """`to_beat` is in tokens for each lone token's time."""

        def rate(length: int) -> float:
            expected = sum(self._chance**n for n in range(length + 1))
            return expected / (costs.ratio(1 + length) + length * self._token_s / costs.lone_s)

        lengths = range(1, min(most, self._most_tokens) + 1)
        if not (lengths and costs.lone_s):
            return 0
        if rate(best := max(lengths, key=rate)) > to_beat:
            self._pause = _FIRST_PAUSE
            return best
        self._steps_left -= 1
        if self._steps_left > 0:
            return 0
        self._steps_left, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        return min(2, lengths[-1])

    def draft(self, tokens: "array[int]", length: int) -> list[int]:
        logits, drafted = self._catch_up(tokens, length), list[int]()
        while logits is not None:
            drafted.append(int(logits[: self._shared_tokens].argmax()))
            if len(drafted) == length:
                break
            logits = self._read(array("i", drafted[-1:]))
        return drafted

    def learn(self, drafted: int, accepted: int) -> None:
        for was_right in [True] * accepted + [False] * (accepted < drafted):
            self._chance += _LEARNING_RATE * (was_right - self._chance)

    def _catch_up(self, tokens: "array[int]", length: int) -> Logits | None:
        if not 0 < len(tokens) - self._start <= self._context_tokens - length:
            self._start = max(0, len(tokens) - self._context_tokens // 2)
        wanted = tokens[self._start :]
        kept = usable_prefix(self._held, wanted)
        if not self._context.truncate(0, kept):
            self._context.truncate(0, kept := 0)
        del self._held[kept:]
        # It cannot read an image, or a token that only the large model has.
        unread = array("i", (x if 0 <= x < self._shared_tokens else 0 for x in wanted[kept:]))
        logits, step = None, self._context.batch_tokens
        for start in range(0, len(unread), step):
            if (logits := self._read(unread[start : start + step])) is None:
                return None
        self._held[kept:] = wanted[kept:]
        return logits

    def _read(self, tokens: "array[int]") -> Logits | None:
        started_at = time.perf_counter()
        if not (results := self._context.read([Chunk(0, len(self._held), tokens, True)])):
            return None
        self._held.extend(tokens)
        if len(tokens) <= 2:
            elapsed_s = time.perf_counter() - started_at
            self._token_s += (elapsed_s - self._token_s) * (0.25 if self._token_s else 1)
        return results[0]
