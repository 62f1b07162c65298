"""Weighs parallel requests against layers, where each needs its own sliding window or state."""

from collections.abc import Callable
from dataclasses import replace

from launcher.planning.inputs import PlanInputs
from launcher.planning.plan import Plan

# A loss of speed below this is not worth making requests wait for each other.
_KEPT_SPEED = 0.98


def with_affordable_sequences(inputs: PlanInputs, place: Callable[[PlanInputs], Plan]) -> Plan:
    asked = place(inputs)
    spec = asked.spec
    has_layers_to_gain = bool(spec.devices) and asked.computes_on_cpu
    if not inputs.calibration.with_fewer_sequences or (_fits(asked) and not has_layers_to_gain):
        return asked
    options, plans = inputs.options, [asked]
    for report in inputs.calibration.with_fewer_sequences:
        fewer = options.with_sequences(report.spec.sequences)
        plans.append(place(replace(inputs.with_options(fewer), calibration=report)))
    fitting = [plan for plan in plans if _fits(plan)] or [x for x in plans if not x.problem]
    fastest = max((plan.tokens_per_s for plan in fitting), default=0)
    best = next((plan for plan in fitting if plan.tokens_per_s >= fastest * _KEPT_SPEED), asked)
    if best is asked:
        return asked
    count, gain = best.spec.sequences, _gain(best, asked)
    if options.context.has_chosen_sequences:
        notice = f"Each parallel request needs its own KV cache. --parallelrequests {count} {gain}."
        return replace(asked, notices=(*asked.notices, notice))
    notice = (
        f"Each parallel request needs its own KV cache, so their number is lowered to {count}, "
        f"which {gain}. For {spec.sequences}, add --parallelrequests {spec.sequences}."
    )
    return replace(best, notices=(*best.notices, notice))


def _fits(plan: Plan) -> bool:
    return not plan.problem and not plan.overdrawn_devices


def _gain(fewer: Plan, more: Plan) -> str:
    if (layers := fewer.spec.gpu_layers - more.spec.gpu_layers) > 0:
        return f"puts {layers} more layer{'s' * (layers > 1)} in VRAM"
    if more.problem or more.overdrawn_devices > fewer.overdrawn_devices:
        return "makes the model fit"
    return "puts more of the weights in VRAM"
