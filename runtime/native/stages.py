"""Which samplers a request asks for, in the order that they run."""

import ctypes
import weakref
from collections.abc import Iterator
from ctypes import c_char_p, c_float, c_int32, c_size_t, c_void_p
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import llama_cpp.llama_cpp as llama

from runtime.native import transforms
from runtime.native.library import bind
from runtime.native.transforms import LEAST_TEMPERATURE, Transform
from runtime.native.vocabulary import Vocabulary
from runtime.sampling import Dry, SamplerStep, Sampling

# Several samplers sort whatever they are given. KoboldCpp cuts to the same number.
MAX_CANDIDATES = 3000
_MIROSTAT_ORDER = (SamplerStep.PENALTIES, SamplerStep.TEMPERATURE)
# How many tokens the first mirostat fits its curve to, as in its paper.
_MIROSTAT_SAMPLE = 100


@dataclass(eq=False)
class Native:
    handle: Any
    # How many of the latest tokens it must have been told of.
    memory_tokens: int = 0

    def __post_init__(self) -> None:
        weakref.finalize(self, llama.llama_sampler_free, self.handle)


@dataclass(frozen=True)
class Cut:
    count: int


Stage = Native | Cut | Transform


def stages(vocabulary: Vocabulary, sampling: Sampling, seed: int) -> Iterator[Stage]:
    """The last one selects a token."""
    if sampling.dry:
        original = _dry(vocabulary, sampling.dry)
        yield Native(llama.llama_sampler_clone(original.handle), original.memory_tokens)
    yield Cut(first_cut(sampling))
    if _is_greedy(sampling):
        if SamplerStep.PENALTIES in _order(sampling):
            yield from _penalties(vocabulary, sampling)
        yield Native(llama.llama_sampler_init_greedy())
        return
    if sampling.sigmas > 0 and not sampling.mirostat:
        yield Native(llama.llama_sampler_init_top_n_sigma(sampling.sigmas))
        # It only marks what it drops.
        yield transforms.unchanged
    for step in _order(sampling):
        yield from _step(step, vocabulary, sampling)
    yield from _draw(vocabulary, sampling, seed)


def first_cut(sampling: Sampling) -> int:
    """How many of the likeliest tokens the stages need to see."""
    greedy = _is_greedy(sampling)
    first_filter = next((x for x in _order(sampling) if x != SamplerStep.PENALTIES), None)
    starts_with_top_k = first_filter is SamplerStep.TOP_K and sampling.top_k and not sampling.sigmas
    raises = (
        sampling.repeat_penalty < 1
        or min(sampling.presence_penalty, sampling.frequency_penalty) < 0
    )
    if raises or not (greedy or starts_with_top_k):
        return MAX_CANDIDATES
    # Penalties can push only the tokens of their window out of the top k.
    pushed_out = sampling.penalty_window_tokens if _penalises(sampling) else 0
    return min((1 if greedy else sampling.top_k) + pushed_out, MAX_CANDIDATES)


def _is_greedy(sampling: Sampling) -> bool:
    return sampling.temperature + sampling.temperature_range < LEAST_TEMPERATURE


def _order(sampling: Sampling) -> tuple[SamplerStep, ...]:
    return _MIROSTAT_ORDER if sampling.mirostat else sampling.order


def _penalises(sampling: Sampling) -> bool:
    return (sampling.repeat_penalty, sampling.presence_penalty, sampling.frequency_penalty) != (
        1,
        0,
        0,
    )


def _step(step: SamplerStep, vocabulary: Vocabulary, sampling: Sampling) -> Iterator[Stage]:
    match step:
        case SamplerStep.PENALTIES:
            yield from _penalties(vocabulary, sampling)
        case SamplerStep.TOP_K if sampling.top_k:
            yield Native(llama.llama_sampler_init_top_k(sampling.top_k))
        case SamplerStep.TOP_A if sampling.top_a:
            yield partial(transforms.top_a, sampling.top_a)
        case SamplerStep.TOP_P:
            if sampling.top_p < 1:
                yield Native(llama.llama_sampler_init_top_p(sampling.top_p, 1))
            if sampling.min_p:
                yield Native(llama.llama_sampler_init_min_p(sampling.min_p, 1))
        case SamplerStep.TAIL_FREE if sampling.tail_free < 1:
            yield partial(transforms.tail_free, sampling.tail_free)
        case SamplerStep.TYPICAL if sampling.typical_p < 1:
            yield Native(llama.llama_sampler_init_typical(sampling.typical_p, 1))
        case SamplerStep.TEMPERATURE:
            if reach := sampling.temperature_range:
                exponent = sampling.temperature_exponent
                yield partial(transforms.dynamic_temperature, sampling.temperature, reach, exponent)
            elif sampling.temperature != 1:
                yield Native(llama.llama_sampler_init_temp(sampling.temperature))
            if sampling.smoothing_factor:
                yield partial(
                    transforms.smoothing, sampling.smoothing_factor, sampling.smoothing_curve
                )


def _penalties(vocabulary: Vocabulary, sampling: Sampling) -> Iterator[Native]:
    """A slope is two penalties: the lesser on the whole window, and the rest on its newer half."""

    def penalty(window: int, *amounts: float) -> Native:
        return Native(llama.llama_sampler_init_penalties(vocabulary.size, window, *amounts), window)

    window, full = sampling.penalty_window_tokens, sampling.repeat_penalty
    lesser = 1 + (full - 1) * sampling.penalty_slope
    if sampling.penalty_slope < 1 and full != 1:
        yield penalty(window - window // 2, full / lesser, 0, 0)
    if _penalises(sampling):
        yield penalty(window, lesser, sampling.frequency_penalty, sampling.presence_penalty)


def _draw(vocabulary: Vocabulary, sampling: Sampling, seed: int) -> Iterator[Native]:
    if mirostat := sampling.mirostat:
        tau, eta = mirostat.tau, mirostat.eta
        if mirostat.version == 1:
            yield Native(
                llama.llama_sampler_init_mirostat(vocabulary.size, seed, tau, eta, _MIROSTAT_SAMPLE)
            )
        else:
            yield Native(llama.llama_sampler_init_mirostat_v2(seed, tau, eta))
        return
    if sampling.xtc_probability:
        # With the same seed, its dice would fall as those of the draw do.
        probability, threshold = sampling.xtc_probability, sampling.xtc_threshold
        yield Native(
            llama.llama_sampler_init_xtc(probability, threshold, 1, seed * 48271 % 2147483647 + 1)
        )
    if adaptive := sampling.adaptive:
        create = bind(
            "llama_sampler_init_adaptive_p",
            llama.llama_sampler_p_ctypes,
            c_float,
            c_float,
            ctypes.c_uint32,
        )
        yield Native(create(adaptive.target, adaptive.decay, seed))
    else:
        yield Native(llama.llama_sampler_init_dist(seed))


@lru_cache(maxsize=8)
def _dry(vocabulary: Vocabulary, dry: Dry) -> Native:
    """Making one searches the vocabulary, and a client sends the same breakers each time."""
    assert dry.window_tokens
    breakers = [text.encode(errors="replace") for text in dry.breakers if text and "\0" not in text]
    create = bind(
        "llama_sampler_init_dry",
        llama.llama_sampler_p_ctypes,
        *(c_void_p, c_float, c_float, c_int32, c_int32, c_void_p, c_size_t),
    )
    amounts = (dry.multiplier, dry.base, dry.allowed_length, dry.window_tokens)
    listing = (c_char_p * len(breakers))(*breakers)
    return Native(create(vocabulary.handle, *amounts, listing, len(breakers)), dry.window_tokens)
