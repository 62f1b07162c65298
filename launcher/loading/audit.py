"""Compares a plan with what its load really took."""

from collections.abc import Iterator

from launcher.planning.plan import Plan
from launcher.units import MIB, size_text
from runtime.protocol import CPU, RPC, Loaded, MemoryUse

TOLERANCE_BYTES = 64 * MIB
# The driver's figure moves with other programs too.
_DRIVER_TOLERANCE_BYTES = 256 * MIB


def audit(plan: Plan, report: Loaded, can_spill: bool) -> Iterator[str]:
    """`can_spill`: Windows lends a full GPU some RAM, where other systems refuse."""
    if plan.spec.split_mode == "tensor":
        return
    for device in plan.devices:
        allocated = report.allocated.get(device.name, MemoryUse()).total_bytes
        # A mapped file is logged by its span, not by what is read of it.
        if device.name == CPU and plan.spec.mmap:
            continue
        excess = allocated - device.use.total_bytes
        # These two take some of their share only at the first large image or text.
        grows = plan.spec.projector or plan.spec.embedder
        # And a draft model's share of a GPU is only an estimate.
        grows = grows or plan.spec.draft_model
        if (excess if grows else abs(excess)) > TOLERANCE_BYTES:
            yield (
                f"{device.title} holds {size_text(allocated)}, where the plan said "
                f"{size_text(device.use.total_bytes)}. Please report this, with the model's name."
            )
        if device.name not in report.taken_bytes or device.name.startswith(RPC):
            continue
        taken = report.taken_bytes[device.name]
        if can_spill and allocated - taken > _DRIVER_TOLERANCE_BYTES:
            yield (
                f"About {size_text(allocated - taken)} meant for {device.title} has spilled into "
                "Windows shared memory, which is many times slower. Close other programs that use "
                "the GPU, or raise --autofitpadding."
            )
        elif taken - allocated > max(device.reserve_bytes, _DRIVER_TOLERANCE_BYTES):
            yield (
                f"{device.title} lost {size_text(taken - allocated)} more than the model takes, "
                "to its driver or another program. If memory runs out, raise --autofitpadding."
            )
