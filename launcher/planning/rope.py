"""RoPE for a context longer than the model was trained on, by KoboldCpp's rule."""

import math
from dataclasses import dataclass

from launcher.models.layout import ModelLayout
from launcher.settings.options.text import ROPE, TRAINED_CONTEXT
from launcher.settings.values import Settings

_DEFAULT_BASE = 10000.0
# Any other base is a sign that the model's makers have tuned it already.
_UNTUNED_BASES = (_DEFAULT_BASE, 500000.0)


@dataclass(frozen=True)
class Rope:
    """Zero keeps the model's own value."""

    scale: float = 0.0
    base: float = 0.0


def choose_rope(settings: Settings, model: ModelLayout, context: int, notices: list[str]) -> Rope:
    scale, base, *_ = (*settings[ROPE], _DEFAULT_BASE)
    if scale and not settings[TRAINED_CONTEXT]:
        return Rope(scale, base)
    trained = settings[TRAINED_CONTEXT] or model.trained_context
    # The formula needs more than one turn of the slowest frequency.
    if context <= trained or trained <= math.tau:
        return Rope()
    base = model.number("rope.freq_base") or _DEFAULT_BASE
    too_long = f"The context of {context} tokens is longer than the {trained} that the model knows"
    if not settings[TRAINED_CONTEXT] and (base not in _UNTUNED_BASES or _scales_itself(model)):
        notices.append(f"{too_long}, so replies may fall apart beyond that. Lower --contextsize.")
        return Rope()
    stretched = base ** (math.log(context / math.tau) / math.log(trained / math.tau))
    notices.append(f"{too_long}, so its RoPE base is raised to {stretched:.0f}.")
    return Rope(base=stretched)


def _scales_itself(model: ModelLayout) -> bool:
    factors = (model.number("rope.scaling.factor"), model.number("rope.scale_linear"))
    return any(factor not in (0, 1) for factor in factors)
