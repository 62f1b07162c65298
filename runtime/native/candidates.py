"""The list of tokens that llama.cpp's samplers work on."""

import ctypes
import math
from ctypes import c_float, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp.llama_cpp as llama
import numpy as np

from runtime.native.context import Logits
from runtime.native.transforms import Transform

_ROW = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
# One logit in this many is looked at to guess a threshold. It is prime, to follow no pattern.
_SAMPLE_STRIDE = 61
_LEAST_ALLOWED = np.finfo(np.float32).min


class BrokenLogits(Exception):
    """The model computed NaN or infinity."""


class GrammarTooComplex(Exception):
    """A reply has too many readings under its grammar to follow them all."""


class Candidates:
    """Scratch space that all samplers of one thread share."""

    def __init__(self, size: int) -> None:
        self._rows = np.zeros(size, _ROW)
        self._tokens = self._rows["id"]
        self._logits = self._rows["logit"]
        self._pointer = self._rows.ctypes.data_as(llama.llama_token_data_p)
        self._address: int = self._rows.ctypes.data
        self._native: Any = llama.llama_token_data_array()
        self._reference = ctypes.byref(self._native)

    def offer_all(self, logits: Logits) -> None:
        self._offer(np.arange(len(logits)), logits)

    def offer_likeliest(self, logits: Logits, count: int) -> bool:
        """The best `count` tokens and some more, in one pass. False if all are banned."""
        expected = count / _SAMPLE_STRIDE
        # With three standard deviations to spare, one guess in a thousand is too high.
        guess = _nth_best(logits[::_SAMPLE_STRIDE], int(expected + 3 * math.sqrt(expected)) + 2)
        self._offer_from(logits, guess)
        if self._native.size < count and guess > _LEAST_ALLOWED:
            self._offer_from(logits, _nth_best(logits, count))
        if not self._logits[: self._native.size].max(initial=0) < math.inf:
            raise BrokenLogits
        return bool(self._native.size)

    def keep_likeliest(self, count: int) -> None:
        """Unsorted: llama.cpp's cut would sort them all, and most samplers need only a few."""
        if self._native.size > count:
            tokens, logits = self._tokens[: self._native.size], self._logits[: self._native.size]
            (kept,) = (logits >= _nth_best(logits, count)).nonzero()
            self._offer(tokens[kept], logits[kept])

    def apply(self, sampler: Any) -> None:
        llama.llama_sampler_apply(sampler, self._reference)

    def transform(self, change: Transform) -> None:
        tokens, logits = self.listed()
        order = np.argsort(-logits, kind="stable")
        changed = change(logits[order].astype(np.float64))
        self._offer(tokens[order[: len(changed)]], changed)

    def listed(self) -> tuple[Any, Logits]:
        """Tokens and logits, without the banned. Some samplers make NaN of minus infinity."""
        start, size = self._first_row(), self._native.size
        logits = self._logits[start : start + size]
        allowed = logits > -np.inf
        return self._tokens[start : start + size][allowed], logits[allowed]

    def selected(self) -> int | None:
        """Never a banned token: accepting one that a grammar forbids would abort the process."""
        row = self._first_row() + self._native.selected
        return int(self._tokens[row]) if math.isfinite(self._logits[row]) else None

    def mask(self, grammar: Any) -> bool:
        """Whether the grammar leaves any token."""
        self.apply(grammar)
        self._offer(*self.listed())
        return bool(self._native.size)

    def allows(self, grammar: Any, token: int) -> bool:
        self._offer([token], [0.0])
        return self.mask(grammar)

    def _first_row(self) -> int:
        """XTC drops the likeliest tokens by moving the list's start."""
        return (ctypes.addressof(self._native.data.contents) - self._address) // _ROW.itemsize

    def _offer_from(self, logits: Logits, threshold: np.float32) -> None:
        """Those that reach it, and any NaN."""
        threshold = max(threshold, _LEAST_ALLOWED)
        if list_tokens := _native_listing():
            assert len(logits) <= len(self._rows)
            logits = np.ascontiguousarray(logits, np.float32)
            self._reset(list_tokens(logits.ctypes.data, len(logits), threshold, self._address))
        else:
            (tokens,) = (~(logits < threshold)).nonzero()
            self._offer(tokens, logits[tokens])

    def _offer(self, tokens: Any, logits: Any) -> None:
        size = len(tokens)
        self._tokens[:size], self._logits[:size] = tokens, logits
        self._reset(size)

    def _reset(self, size: int) -> None:
        native = self._native
        native.data, native.size, native.selected, native.sorted = self._pointer, size, -1, False


@cache
def _native_listing() -> Any:
    """From build_spec/sampling_shim. None for an engine that pip has built."""
    if not (path := next(Path(llama._base_path).glob("pannier_sampling.*"), None)):
        return None
    signature = ctypes.CFUNCTYPE(c_size_t, c_void_p, c_size_t, c_float, c_void_p)
    return signature(("pannier_list_tokens", ctypes.CDLL(str(path.absolute()))))


def _nth_best(logits: Logits, count: int) -> np.float32:
    place = max(len(logits) - count, 0)
    return np.float32(np.partition(logits, place)[place])
