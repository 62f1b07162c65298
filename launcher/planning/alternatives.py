"""What other settings would gain over a plan."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from launcher.planning.inputs import LEAST_AUTOMATIC_CONTEXT, PlanInputs
from launcher.planning.plan import Plan, make_plan, without_placement
from launcher.settings.option import Option
from launcher.settings.options import hardware, text
from launcher.units import MIB, size_text

_QUANTISED_BLOCK_VALUES = 32
_CONTEXT_STEP = 1024
_WORTH_MENTIONING_BYTES = 64 * MIB


@dataclass(frozen=True)
class Alternative:
    change: str
    flags: str
    gain: str
    plan: Plan


def automatic_plan(inputs: PlanInputs) -> Plan:
    return make_plan(replace(inputs, settings=without_placement(inputs.settings)))


def alternatives(inputs: PlanInputs, plan: Plan) -> Iterator[Alternative]:
    settings, context = inputs.settings, plan.spec.context_tokens
    changes = []
    if _cache_can_be_quantised(inputs):
        smaller = {"f16": ("q8_0", "q4_0"), "bf16": ("q8_0", "q4_0"), "q4_0": ()}
        for kind in smaller.get(settings[hardware.CACHE_TYPE], ("q4_0",)):
            changes.append(
                (
                    f"{kind} cache",
                    f"--quantkv {kind}",
                    settings.with_value(hardware.CACHE_TYPE, kind),
                )
            )
    if (shorter := context // 2) >= LEAST_AUTOMATIC_CONTEXT // 2:
        changes.append(
            (
                f"context {shorter}",
                f"--contextsize {shorter}",
                settings.with_value(text.CONTEXT, shorter),
            )
        )
    for change, flags, changed in changes:
        other = make_plan(replace(inputs, settings=changed))
        if not other.problem and (gain := _gain(plan, other)):
            yield Alternative(change, flags, gain, other)


def ways_to_fit(inputs: PlanInputs, plan: Plan) -> Iterator[Alternative]:
    """For a plan that does not fit: single changes with which it would, the mildest first."""
    settings = inputs.settings

    def tried(option: Option[object], value: object) -> Plan:
        return make_plan(replace(inputs, settings=settings.with_value(option, value)))

    if plan.by_hand and not (other := tried(hardware.AUTOFIT, True)).problem:
        yield Alternative("automatic placement", "--autofit", "fits", other)
    contexts = range(_CONTEXT_STEP, plan.spec.context_tokens, _CONTEXT_STEP)
    fitting = bisect_left(contexts, True, key=lambda x: bool(tried(text.CONTEXT, x).problem))
    if fitting and not (other := tried(text.CONTEXT, context := contexts[fitting - 1])).problem:
        yield Alternative(f"context {context}", f"--contextsize {context}", "fits", other)
    if not (other := tried(hardware.MMAP, True)).problem:
        yield Alternative("reading from disk", "--usemmap", "fits, but slowly", other)


def _gain(plan: Plan, other: Plan) -> str:
    layers = other.spec.gpu_layers - plan.spec.gpu_layers
    weights = other.gpu_weights_bytes - plan.gpu_weights_bytes
    gains = (
        (plan.problem, "fits"),
        (layers > 0, f"{layers} more layer{'s' if layers > 1 else ''}"),
        (
            layers == 0 and weights >= _WORTH_MENTIONING_BYTES,
            f"{size_text(weights)} more weights on the GPUs",
        ),
        (
            other.spec.context_tokens > plan.spec.context_tokens,
            f"context {other.spec.context_tokens}",
        ),
    )
    return ", ".join(words for applies, words in gains if applies)


def _cache_can_be_quantised(inputs: PlanInputs) -> bool:
    model = inputs.model
    heads = model.number("attention.head_count")
    head_size = model.number("attention.key_length") or (
        heads and model.number("embedding_length") // heads
    )
    return head_size % _QUANTISED_BLOCK_VALUES == 0
