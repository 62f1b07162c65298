"""What other options would gain over a plan."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from launcher.planning.inputs import LEAST_AUTOMATIC_CONTEXT, PlanInputs
from launcher.planning.options import LoadOptions
from launcher.planning.plan import Plan
from launcher.planning.residents import make_plan
from launcher.units import MIB, size_text
from runtime.roles import TEXT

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
    return make_plan(inputs.with_options(inputs.options.placed_automatically()))


def alternatives(inputs: PlanInputs, plan: Plan) -> Iterator[Alternative]:
    if plan.role is not TEXT:
        return
    options, context = inputs.options, plan.spec.context_tokens
    changes = []
    if _cache_can_be_quantised(inputs):
        smaller = {"f16": ("q8_0", "q4_0"), "bf16": ("q8_0", "q4_0"), "q4_0": ()}
        for kind in smaller.get(options.context.cache_type, ("q4_0",)):
            quantised = replace(options, context=replace(options.context, cache_type=kind))
            changes.append((f"{kind} cache", f"--quantkv {kind}", quantised))
    if (shorter := context // 2) >= LEAST_AUTOMATIC_CONTEXT // 2:
        changes.append(
            (f"context {shorter}", f"--contextsize {shorter}", options.with_context(shorter))
        )
    for change, flags, changed in changes:
        other = make_plan(inputs.with_options(changed))
        if not other.problem and (gain := _gain(plan, other)):
            yield Alternative(change, flags, gain, other)


def ways_to_fit(inputs: PlanInputs, plan: Plan) -> Iterator[Alternative]:
    """For a plan that does not fit: single changes with which it would, the mildest first."""
    if plan.role is not TEXT:
        return
    options = inputs.options

    def tried(changed: LoadOptions) -> Plan:
        return make_plan(inputs.with_options(changed))

    autofit = replace(options, placement=replace(options.placement, autofit=True))
    if plan.by_hand and not (other := tried(autofit)).problem:
        yield Alternative("automatic placement", "--autofit", "fits", other)
    contexts = range(_CONTEXT_STEP, plan.spec.context_tokens, _CONTEXT_STEP)
    if fitting := bisect_left(
        contexts, True, key=lambda x: bool(tried(options.with_context(x)).problem)
    ):
        context = contexts[fitting - 1]
        if not (other := tried(options.with_context(context))).problem:
            yield Alternative(f"context {context}", f"--contextsize {context}", "fits", other)
    if not (other := tried(replace(options, model=replace(options.model, mmap=True)))).problem:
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
