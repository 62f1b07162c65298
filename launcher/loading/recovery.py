"""Finds a smaller plan after one that should have fitted ran out of memory."""

import re
from dataclasses import dataclass, replace

from launcher.loading.failures import last_words
from launcher.loading.trials import settle
from launcher.planning.plan import Plan
from launcher.planning.situation import Situation
from launcher.units import size_text
from runtime.host.link import EngineDied, EngineLink
from runtime.protocol import CPU, RPC

# What is kept of a device's use at each step down. A near miss is the likeliest.
STEPS = (0.9, 0.7, 0.5)


@dataclass(frozen=True)
class SmallerPlan:
    situation: Situation
    plan: Plan
    notice: str


def smaller_plan(
    engine: EngineLink, situation: Situation, failed: Plan, death: EngineDied, steps_taken: int
) -> SmallerPlan | None:
    """`situation` holds a new probe. None if only the user's own values are left to lower."""
    short = _short_devices(death, failed, situation)
    used = {x.name: x.use.total_bytes for x in failed.devices if x.name in short}
    # If another program took the memory, the new probe shows it, and no ceiling is needed.
    for share in (None, *STEPS[steps_taken:]):
        lowered = {name: int(size * share) for name, size in used.items()} if share else {}
        candidate, plan = settle(
            engine, replace(situation, ceilings={**situation.ceilings, **lowered})
        )
        if not plan.problem and any(x.use.total_bytes < used.get(x.name, 0) for x in plan.devices):
            change = _difference(failed, plan)
            notice = f"{' and '.join(used)} ran out of memory. Trying again with {change}."
            return SmallerPlan(candidate, plan, notice)
    return None


def _short_devices(death: EngineDied, plan: Plan, situation: Situation) -> list[str]:
    named = re.findall(r"(?:unable|failed) to allocate (\S+) buffer", "\n".join(last_words(death)))
    if not named:
        return list(plan.spec.devices) or [CPU]
    # A worker's buffers are named after its address, and numbered apart from its devices.
    gpus = [
        gpu.name
        for gpu in situation.machine.gpus
        if (f"[{gpu.description}]" in named[0] if gpu.backend == RPC else gpu.name == named[0])
    ]
    return gpus or [CPU]


def _difference(old: Plan, new: Plan) -> str:
    def facts(plan: Plan) -> dict[str, object]:
        return {
            "context": plan.spec.context_tokens,
            "GPU layers": "+".join(str(gpu.layers) for gpu in plan.devices[:-1]),
            "weights on the GPUs": size_text(plan.gpu_weights_bytes),
        }

    before, after = facts(old), facts(new)
    changes = [
        f"{name} {after[name]} (was {before[name]})"
        for name in after
        if after[name] != before[name]
    ]
    return ", ".join(changes) or "other tensor overrides"
