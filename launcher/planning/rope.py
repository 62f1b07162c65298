"""RoPE for a context longer than the model was trained on, by KoboldCpp's rule."""

import math
from dataclasses import dataclass

from launcher.models.layout import ModelLayout
from launcher.planning.options import RopeOptions

_DEFAULT_BASE = 10000.0
# Any other base is a sign that the model's makers have tuned it already.
_UNTUNED_BASES = (_DEFAULT_BASE, 500000.0)


@dataclass(frozen=True)
class Rope:
    """Zero keeps the model's own value."""

    scale: float = 0.0
    base: float = 0.0


def choose_rope(options: RopeOptions, model: ModelLayout, context: int, notices: list[str]) -> Rope:
    if options.scale and not options.trained_context_tokens:
        return Rope(options.scale, _DEFAULT_BASE if options.base is None else options.base)
    trained = options.trained_context_tokens or model.trained_context
    # The formula needs more than one turn of the slowest frequency.
    if context <= trained or trained <= math.tau:
        return Rope()
    base = model.number("rope.freq_base") or _DEFAULT_BASE
    too_long = f"The context of {context} tokens is longer than the {trained} that the model knows"
    if not options.trained_context_tokens and (base not in _UNTUNED_BASES or _scales_itself(model)):
        notices.append(f"{too_long}, so replies may fall apart beyond that. Lower --contextsize.")
        return Rope()
    stretched = base ** (math.log(context / math.tau) / math.log(trained / math.tau))
    notices.append(f"{too_long}, so its RoPE base is raised to {stretched:.0f}.")
    return Rope(base=stretched)


def _scales_itself(model: ModelLayout) -> bool:
    factors = (model.number("rope.scaling.factor"), model.number("rope.scale_linear"))
    return any(factor not in (0, 1) for factor in factors)
