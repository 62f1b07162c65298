"""Picks tokens with llama.cpp's samplers."""

import math
import secrets
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import llama_cpp.llama_cpp as llama
import numpy as np

from runtime.errors import BadRequest
from runtime.native.candidates import Candidates
from runtime.native.context import Logits
from runtime.native.vocabulary import Vocabulary
from runtime.protocol import SamplerStep, Sampling

# Several samplers sort whatever they are given. KoboldCpp cuts to the same number.
MAX_CANDIDATES = 3000
# Dividing the logits by less than this can overflow.
_GREEDY_BELOW_TEMPERATURE = 1e-4
# The one seed that llama.cpp replaces with a random one.
_SEED_LIMIT = 0xFFFFFFFF
_Handle = Any


class Sampler:
    """One reply's samplers, with what they remember."""

    def __init__(self, vocabulary: Vocabulary, sampling: Sampling, prompt: Sequence[int]) -> None:
        bias = _bias(vocabulary, sampling)
        self._biased_tokens = np.fromiter(bias.keys(), np.intp)
        self._biases = np.fromiter(bias.values(), np.float32)
        self._grammar = self._own(_grammar(vocabulary, sampling)) if sampling.grammar else None
        self._chain = self._own(
            llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
        )
        self._cut = _first_cut(sampling)
        llama.llama_sampler_chain_add(self._chain, llama.llama_sampler_init_top_k(self._cut))
        for link in _links(vocabulary, sampling):
            llama.llama_sampler_chain_add(self._chain, link)
        if _penalises(sampling):
            for token in prompt[-sampling.penalty_window_tokens :]:
                llama.llama_sampler_accept(self._chain, token)

    def pick(self, logits: Logits, candidates: Candidates) -> int | None:
        """None if the grammar and the bans leave no token. Changes `logits`."""
        logits[self._biased_tokens] += self._biases
        candidates.offer_likeliest(logits, self._cut)
        token = candidates.select(self._chain)
        # Testing one token is far cheaper than masking the vocabulary, and usually enough.
        if self._grammar and token is not None and not candidates.allows(self._grammar, token):
            candidates.offer_all(logits)
            token = candidates.select(self._chain) if candidates.mask(self._grammar) else None
        if token is not None:
            for sampler in filter(None, (self._grammar, self._chain)):
                llama.llama_sampler_accept(sampler, token)
        return token

    def _own(self, sampler: _Handle) -> _Handle:
        weakref.finalize(self, llama.llama_sampler_free, sampler)
        return sampler


def _bias(vocabulary: Vocabulary, sampling: Sampling) -> dict[int, float]:
    # Clients keep biases from one model to the next, so a token beyond this one's is no error.
    bias = {
        token: value for token, value in sampling.logit_bias.items() if 0 <= token < vocabulary.size
    }
    banned = [
        *vocabulary.suppressed_tokens,
        *(vocabulary.end_tokens if sampling.ban_end_tokens else ()),
    ]
    return bias | dict.fromkeys(banned, -math.inf)


def _grammar(vocabulary: Vocabulary, sampling: Sampling) -> _Handle:
    source = sampling.grammar.encode(errors="replace")
    # The parser would take a NUL for the end of the grammar.
    grammar = b"\0" not in source and llama.llama_sampler_init_grammar(
        vocabulary.handle, source, b"root"
    )
    if not grammar:
        raise BadRequest("grammar", "must be valid GBNF with a root rule and no left recursion.")
    return grammar


def _penalises(sampling: Sampling) -> bool:
    neutral = (sampling.repeat_penalty, sampling.presence_penalty, sampling.frequency_penalty)
    return neutral != (1, 0, 0) and SamplerStep.PENALTIES in sampling.order


def _links(vocabulary: Vocabulary, sampling: Sampling) -> Iterator[_Handle]:
    greedy = sampling.temperature < _GREEDY_BELOW_TEMPERATURE
    for step in sampling.order:
        if step is SamplerStep.PENALTIES and _penalises(sampling):
            yield llama.llama_sampler_init_penalties(
                vocabulary.size,
                sampling.penalty_window_tokens,
                sampling.repeat_penalty,
                sampling.frequency_penalty,
                sampling.presence_penalty,
            )
        elif greedy:
            continue
        elif step is SamplerStep.TOP_K:
            yield llama.llama_sampler_init_top_k(sampling.top_k)
        elif step is SamplerStep.TOP_P:
            yield llama.llama_sampler_init_top_p(sampling.top_p, 1)
            yield llama.llama_sampler_init_min_p(sampling.min_p, 1)
        elif step is SamplerStep.TYPICAL:
            yield llama.llama_sampler_init_typical(sampling.typical_p, 1)
        elif step is SamplerStep.TEMPERATURE:
            yield llama.llama_sampler_init_temp(sampling.temperature)
    if greedy:
        yield llama.llama_sampler_init_greedy()
    else:
        seed = secrets.randbits(32) if sampling.seed is None else sampling.seed
        yield llama.llama_sampler_init_dist(seed % _SEED_LIMIT)


def _first_cut(sampling: Sampling) -> int:
    """How many of the likeliest tokens the chain needs to see."""
    greedy = sampling.temperature < _GREEDY_BELOW_TEMPERATURE
    first_filter = next((step for step in sampling.order if step != SamplerStep.PENALTIES), None)
    if not greedy and (first_filter is not SamplerStep.TOP_K or sampling.top_k < 1):
        return MAX_CANDIDATES
    kept = 1 if greedy else sampling.top_k
    if not _penalises(sampling):
        return min(kept, MAX_CANDIDATES)
    if (
        sampling.repeat_penalty < 1
        or min(sampling.presence_penalty, sampling.frequency_penalty) < 0
    ):
        return MAX_CANDIDATES
    # Penalties can push only the tokens of their window out of the top k.
    return min(kept + sampling.penalty_window_tokens, MAX_CANDIDATES)
