"""Finds a smaller plan after one that should have fitted ran out of memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from launcher.diagnosis.out_of_memory import out_of_memory
from launcher.launching.spills import DRIVER_TOLERANCE_BYTES, Spill
from launcher.planning.inputs import PlanInputs
from launcher.planning.plan import Plan
from launcher.planning.residents import make_plan
from launcher.probing.dry_runs import settle
from launcher.units import size_text
from runtime.host.link import EngineDied, EngineLink
from runtime.protocol import CPU, RPC

# What is kept of a device's use at each step down. A near miss is the likeliest.
STEPS = (0.9, 0.7, 0.5)


@dataclass(frozen=True)
class Shortage:
    # By device. 0 where it is not known by how much.
    missing_bytes: Mapping[str, int]
    cause: str
    # None for a load that spilled, and did not fail.
    death: EngineDied | None = None
    # Otherwise it is not known which memory ran out, and no ceiling is stored.
    is_located: bool = True


@dataclass(frozen=True)
class SmallerPlan:
    inputs: PlanInputs
    plan: Plan
    notice: str


def failed_allocation(death: EngineDied, plan: Plan, inputs: PlanInputs) -> Shortage | None:
    if not (failure := out_of_memory(death)):
        return None
    gpus = list(plan.spec.devices)
    if not failure.place and gpus:
        return Shortage(
            dict.fromkeys([*gpus, CPU], 0), "The engine ran out of memory.", death, is_located=False
        )
    devices = [CPU] if failure.place == CPU else _named_gpus(failure.place, inputs) or gpus or [CPU]
    if devices == [CPU]:
        return Shortage({CPU: 0}, "The engine ran out of memory in RAM.", death)
    return Shortage(dict.fromkeys(devices, 0), f"{' or '.join(devices)} ran out of memory.", death)


def spilled(spills: Sequence[Spill]) -> Shortage:
    missing = {x.device.name: x.size_bytes + DRIVER_TOLERANCE_BYTES for x in spills if x.is_certain}
    return Shortage(
        {x.device.name: missing.get(x.device.name, 0) for x in spills},
        " ".join(spill.cause for spill in spills),
    )


def can_be_lowered(inputs: PlanInputs, plan: Plan, shortage: Shortage, steps_taken: int) -> bool:
    """Asked before a model that works, however slowly, is given up."""
    candidates = _lowered(inputs, plan, shortage, steps_taken)
    return any(_relieves(make_plan(x), plan, shortage) for x in candidates)


def smaller_plan(
    engine: EngineLink, inputs: PlanInputs, failed: Plan, shortage: Shortage, steps_taken: int
) -> SmallerPlan | None:
    """`inputs` holds a new probe. None if only the user's own values are left to lower."""
    # If another program took the memory, the new probe shows it, and no ceiling is needed.
    for candidate in (inputs, *_lowered(inputs, failed, shortage, steps_taken)):
        settled, plan = settle(engine, candidate)
        if _relieves(plan, failed, shortage):
            notice = f"{shortage.cause} Trying again with {_difference(failed, plan)}."
            return SmallerPlan(settled, plan, notice)
    return None


def _lowered(
    inputs: PlanInputs, failed: Plan, shortage: Shortage, steps_taken: int
) -> Iterator[PlanInputs]:
    if steps_taken >= len(STEPS):
        return
    # Where the weights alone are over the share that is due, a milder one may still help.
    for share in (*STEPS[steps_taken:], *reversed(STEPS[:steps_taken])):
        ceilings = {
            name: max(0, min(int(size * share), size - shortage.missing_bytes[name]))
            for name, size in _used_bytes(failed, shortage).items()
        }
        yield replace(inputs, ceilings={**inputs.ceilings, **ceilings})


def _relieves(plan: Plan, failed: Plan, shortage: Shortage) -> bool:
    before, after = _used_bytes(failed, shortage), _used_bytes(plan, shortage)
    return not plan.problem and any(
        size < before[name] and size <= max(0, before[name] - shortage.missing_bytes[name])
        for name, size in after.items()
    )


def _used_bytes(plan: Plan, shortage: Shortage) -> dict[str, int]:
    return {x.name: x.use.total_bytes for x in plan.devices if x.name in shortage.missing_bytes}


def _named_gpus(buffer_type: str, inputs: PlanInputs) -> list[str]:
    """A worker's buffers are named after its address, and numbered apart from its devices."""
    return [
        gpu.name
        for gpu in inputs.machine.gpus
        if (
            f"[{gpu.description}]" in buffer_type if gpu.backend == RPC else gpu.name == buffer_type
        )
    ]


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
