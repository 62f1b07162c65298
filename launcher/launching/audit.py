"""Compares a plan with what its load really took."""

from collections.abc import Iterator

from launcher.launching.spills import DRIVER_TOLERANCE_BYTES
from launcher.planning.plan import Plan
from launcher.units import MIB, size_text
from runtime.protocol import CPU, RPC, Loaded, MemoryUse
from runtime.roles import TEXT

TOLERANCE_BYTES = 64 * MIB


def audit(plan: Plan, report: Loaded) -> Iterator[str]:
    # These take some of their share only at the first large image or text.
    grows = plan.spec.projector or plan.spec.draft_model or plan.role is not TEXT
    for device in plan.devices:
        allocated = report.allocated.get(device.name, MemoryUse()).total_bytes
        # A mapped file is logged by its span, not by what is read of it.
        if device.name == CPU and plan.spec.mmap:
            continue
        planned = device.use.total_bytes - device.scratch_bytes - device.process_bytes
        excess = allocated - planned
        if (excess if grows else abs(excess)) > TOLERANCE_BYTES:
            yield (
                f"{device.title} holds {size_text(allocated)}, where the plan said "
                f"{size_text(planned)}. Please report this, with the model's name."
            )
        if device.name not in report.taken_bytes or device.name.startswith(RPC):
            continue
        overhead = report.taken_bytes[device.name] - allocated
        if overhead > max(device.reserve_bytes + device.scratch_bytes, DRIVER_TOLERANCE_BYTES):
            yield (
                f"{device.title} lost {size_text(overhead)} more than the model takes, "
                "to its driver or another program. If memory runs out, raise --autofitpadding."
            )
