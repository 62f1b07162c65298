"""Says when a plan fits but will be slow, and which quantisation of its model would not be."""

import math
from bisect import bisect_left
from dataclasses import dataclass

from launcher.planning.alternatives import automatic_plan
from launcher.planning.inputs import PlanInputs
from launcher.planning.plan import Plan
from launcher.planning.speed import READING_TOKENS_PER_S
from launcher.units import size_text, speed_text
from runtime.roles import TEXT

# Bits a weight, from llama.cpp's table for Llama 3.1 8B. The largest first.
_QUANTISATIONS = {
    "Q8_0": 8.5,
    "Q6_K": 6.56,
    "Q5_K_M": 5.7,
    "Q4_K_M": 4.89,
    "IQ4_XS": 4.46,
    "Q3_K_M": 4.0,
    "IQ3_XS": 3.5,
    "IQ3_XXS": 3.25,
    "IQ2_M": 2.93,
    "IQ2_XS": 2.59,
    "IQ2_XXS": 2.38,
}
_LEAST_GOOD_BITS = 3.0
# Two files of one type differ by a few percent.
_SMALLER_SHARE = 0.95


@dataclass(frozen=True)
class SmallerQuantisation:
    name: str
    size_bytes: int
    tokens_per_s: float


def is_slow(plan: Plan) -> bool:
    runs_from_disk = plan.devices[-1].spare_bytes < 0
    writes = plan.role is TEXT and not plan.problem
    return writes and (runs_from_disk or plan.tokens_per_s < READING_TOKENS_PER_S)


def smaller_quantisation(inputs: PlanInputs, plan: Plan) -> SmallerQuantisation | None:
    """The best that is wholly on the GPUs, or with none, that is not slow.

    None also if the model as it is would be, once it is placed automatically.
    """
    model = inputs.model
    bits = 8 * model.size_bytes / max(sum(math.prod(x.shape) for x in model.tensors), 1)
    smaller = [name for name, each in _QUANTISATIONS.items() if each < bits * _SMALLER_SHARE]

    def planned(name: str) -> Plan:
        return automatic_plan(inputs.with_model(model.scaled(_QUANTISATIONS[name] / bits)))

    def is_quick(other: Plan) -> bool:
        uses_gpus = bool(other.spec.devices)
        return other.is_wholly_on_gpus if uses_gpus else not (other.problem or is_slow(other))

    if plan.role is not TEXT or is_quick(automatic_plan(inputs)):
        return None
    place = bisect_left(smaller, True, key=lambda name: is_quick(planned(name)))
    if place == len(smaller):
        return None
    name = smaller[place]
    size_bytes = round(model.size_bytes * _QUANTISATIONS[name] / bits)
    return SmallerQuantisation(name, size_bytes, planned(name).tokens_per_s)


def why_slow(plan: Plan) -> str:
    ram = plan.devices[-1]
    if ram.spare_bytes < 0:
        return "Part of it is read from disk for each token, and the disk sets the speed."
    speed = f"About {speed_text(plan.tokens_per_s)}, which is slower than people read"
    if plan.spec.devices and ram.layers:
        return f"{speed}: {ram.layers} layer{'s are' if ram.layers > 1 else ' is'} in RAM."
    return f"{speed}."


def smaller_text(smaller: SmallerQuantisation, has_gpus: bool) -> str:
    loss = " That costs a lot of quality." * (_QUANTISATIONS[smaller.name] < _LEAST_GOOD_BITS)
    return (
        f"Its {smaller.name} quantisation (about {size_text(smaller.size_bytes)}) would "
        f"{'fit in VRAM and ' * has_gpus}run at about {speed_text(smaller.tokens_per_s)}.{loss}"
    )


def remedy_text(plan: Plan, automatic: Plan | None, smaller: SmallerQuantisation | None) -> str:
    """For a plan that is slow or does not fit. `automatic` is for one that was placed by hand."""
    has_gpus = bool((automatic or plan).spec.devices)
    if smaller:
        return smaller_text(smaller, has_gpus)
    if automatic and not (automatic.problem or is_slow(automatic)):
        return f"Placed automatically, it would run at about {speed_text(automatic.tokens_per_s)}."
    where = "fit in VRAM" if has_gpus else "be quick here"
    return (
        f"No quantisation of it would {where} with these settings. Try a smaller model or context."
    )
