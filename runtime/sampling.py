"""How a reply's tokens are to be picked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

MAX_GRAMMAR_CHARACTERS = 256 * 1024


class SamplerStep(IntEnum):
    """The numbers are those of KoboldCpp's `sampler_order`."""

    TOP_K = 0
    TOP_A = 1
    TOP_P = 2
    TAIL_FREE = 3
    TYPICAL = 4
    TEMPERATURE = 5
    PENALTIES = 6


DEFAULT_SAMPLER_ORDER = tuple(map(SamplerStep, (6, 0, 1, 3, 4, 2, 5)))


@dataclass(frozen=True)
class Dry:
    multiplier: float
    base: float = 1.75
    allowed_length: int = 2
    # None is the whole context.
    window_tokens: int | None = None
    breakers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Mirostat:
    version: int
    tau: float = 5.0
    eta: float = 0.1


@dataclass(frozen=True)
class AdaptiveP:
    target: float
    decay: float = 0.9


@dataclass(frozen=True)
class Sampling:
    """The defaults pick the likeliest token."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    typical_p: float = 1.0
    top_a: float = 0.0
    tail_free: float = 1.0
    sigmas: float = 0.0
    temperature_range: float = 0.0
    temperature_exponent: float = 1.0
    smoothing_factor: float = 0.0
    smoothing_curve: float = 1.0
    repeat_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    penalty_window_tokens: int = 320
    # The share of the repeat penalty that the older half of the window gets.
    penalty_slope: float = 1.0
    dry: Dry | None = None
    xtc_probability: float = 0.0
    xtc_threshold: float = 0.2
    mirostat: Mirostat | None = None
    adaptive: AdaptiveP | None = None
    order: tuple[SamplerStep, ...] = DEFAULT_SAMPLER_ORDER
    seed: int | None = None
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    ban_end_tokens: bool = False
    grammar: str = ""
    # Earlier replies, from whose end the grammar goes on.
    grammar_tokens: tuple[int, ...] = ()
    # In any letter case.
    banned_phrases: tuple[str, ...] = ()
