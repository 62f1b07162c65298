"""Says why little of a prompt was reused.

It looks only at the same caller's earlier prompts. To say that another's was close, or lay under
another salt, would tell whether a guess at their text was right.
"""

from array import array
from collections import deque

from runtime.engine.cache.moved_runs import find_move
from runtime.engine.cache.provenance import Owner
from runtime.engine.cache.shifting import find_shift
from runtime.engine.cache.slots import common_prefix
from runtime.native.context import Context
from runtime.protocol import LoadSpec

_KEPT_PROMPTS = 64
_LITTLE_SHARE = 0.5
# Fewer are read in no time.
_NOTABLE_TOKENS = 64


class ReuseNotes:
    def __init__(self, context: Context, spec: LoadSpec) -> None:
        self._context, self._spec = context, spec
        self._prompts: deque[tuple[Owner, array[int]]] = deque(maxlen=_KEPT_PROMPTS)

    def note(self, tokens: "array[int]", owner: Owner, cached: int, held_length: int) -> str:
        """`held_length` is how much of the prompt the caller's own cached texts began with."""
        earlier = [prompt for whose, prompt in self._prompts if whose == owner]
        self._prompts.append((owner, tokens[:]))
        if cached >= len(tokens) * _LITTLE_SHARE or len(tokens) - cached < _NOTABLE_TOKENS:
            return ""
        if not self._spec.reuse_prefix:
            return "reuse is off (--nofastforward)"
        if not earlier:
            return f"first request {'with this cache_salt' if owner.salt else 'from this caller'}"
        closest = max(reversed(earlier), key=lambda prompt: common_prefix(prompt, tokens))
        same = common_prefix(closest, tokens)
        if same - cached >= _NOTABLE_TOKENS:
            return self._why_not_taken() if held_length >= same - 1 else "evicted from the cache"
        if same == len(closest):
            return "most of the prompt is new"
        differs = f"the prompt differs from this caller's closest one at token {same}"
        least = self._spec.least_moved_tokens
        could_move = find_shift(closest, tokens) or (least and find_move(closest, tokens, least))
        return f"{differs}; {self._why_not_shifted()}" if could_move else differs

    def _why_not_taken(self) -> str:
        if self._context.is_plain:
            return "the cached text was shifted, and this prompt does not carry on its last turn"
        state = "recurrent state" if self._context.has_recurrent_state else "sliding window"
        return f"the model's {state} cannot be wound back that far"

    def _why_not_shifted(self) -> str:
        if not self._spec.shift_context:
            return "context shift is off (--noshift)"
        if not (self._context.is_plain and self._context.can_shift):
            return "this model cannot shift its context"
        return "the rest is no longer cached, or this prompt does not carry on its last turn"
