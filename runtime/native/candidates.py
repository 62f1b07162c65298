"""The list of tokens that llama.cpp's samplers work on."""

import ctypes
import math
from typing import Any

import llama_cpp.llama_cpp as llama
import numpy as np

from runtime.native.context import Logits

_ROW = np.dtype([("token", np.int32), ("logit", np.float32), ("p", np.float32)])
# With this many groups for each token wanted, the best tokens seldom share a group.
_GROUPS_PER_TOKEN = 4
_LEAST_GROUPS = 1024


class BrokenLogits(Exception):
    """The model computed NaN or infinity."""


class Candidates:
    """Scratch space that all samplers of one thread share."""

    def __init__(self, size: int) -> None:
        self._rows = np.zeros(size, _ROW)
        self._tokens = self._rows["token"]
        self._logits = self._rows["logit"]
        self._pointer = self._rows.ctypes.data_as(llama.llama_token_data_p)
        self._native: Any = llama.llama_token_data_array()
        self._reference = ctypes.byref(self._native)

    def offer_all(self, logits: Logits) -> None:
        self._offer(np.arange(len(logits)), logits)

    def offer_likeliest(self, logits: Logits, count: int) -> None:
        """The best `count` tokens and a few more, in a third of the time that listing all takes.

        Of the maxima of any groups, the count-th best is no better than the count-th best token.
        """
        groups = min(max(count * _GROUPS_PER_TOKEN, _LEAST_GROUPS), len(logits))
        maxima = logits[: len(logits) // groups * groups].reshape(-1, groups).max(axis=0)
        maxima.sort()
        # NaN sorts last.
        if not math.isfinite(maxima[-1]):
            raise BrokenLogits
        (tokens,) = (logits >= maxima[-min(count, groups)]).nonzero()
        self._offer(tokens, logits[tokens])

    def select(self, chain: Any) -> int | None:
        """Never a banned token: accepting one that a grammar forbids would abort the process."""
        llama.llama_sampler_apply(chain, self._reference)
        row = self._native.selected
        return int(self._tokens[row]) if math.isfinite(self._logits[row]) else None

    def mask(self, grammar: Any) -> bool:
        """Whether the grammar leaves any token."""
        llama.llama_sampler_apply(grammar, self._reference)
        return math.isfinite(self._logits[: self._native.size].max())

    def allows(self, grammar: Any, token: int) -> bool:
        self._offer([token], [0.0])
        return self.mask(grammar)

    def _offer(self, tokens: Any, logits: Any) -> None:
        size = len(tokens)
        self._tokens[:size], self._logits[:size] = tokens, logits
        native = self._native
        native.data, native.size, native.selected, native.sorted = self._pointer, size, -1, False
