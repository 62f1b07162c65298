"""Everything that a plan is made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from launcher.hardware.machine import Cpu, Machine
from launcher.models.companions import ALONE, Companions
from launcher.models.layout import ModelLayout
from launcher.planning.companions import in_ram
from launcher.planning.spec import unplaced_spec
from launcher.planning.speculation import can_use_mtp, with_mtp
from launcher.planning.tuning import UNTUNED, Tuning
from launcher.settings.options.hardware import TENSOR_OVERRIDES
from launcher.settings.options.text import CONTEXT
from launcher.settings.structured import parse_tensor_overrides
from launcher.settings.values import Settings
from runtime.protocol import CPU, DryRun, DryRunReport, WeightShape

LEAST_AUTOMATIC_CONTEXT = 4096
MOST_AUTOMATIC_CONTEXT = 32768


@dataclass(frozen=True)
class PlanInputs:
    settings: Settings
    model: ModelLayout
    machine: Machine
    # The engine's answer to `calibration_order`.
    calibration: DryRunReport
    lora: ModelLayout | None = None
    # By device: what a dry run on it added to our estimate of its compute buffer.
    compute_corrections: Mapping[str, int] = field(default_factory=dict)
    # A dry run has shown that the engine turns it off on these devices.
    lacks_flash_attention: bool = False
    # By device: the most to use, since more ran out of memory.
    ceilings: Mapping[str, int] = field(default_factory=dict)
    companions: Companions = ALONE
    # Its values are among the settings already.
    tuning: Tuning = UNTUNED


def context_range(settings: Settings, model: ModelLayout) -> tuple[int, int]:
    if settings.is_chosen(CONTEXT):
        return settings[CONTEXT], settings[CONTEXT]
    most = min(MOST_AUTOMATIC_CONTEXT, max(model.trained_context, 256))
    return min(LEAST_AUTOMATIC_CONTEXT, most), most


def calibration_order(
    settings: Settings, model: ModelLayout, cpu: Cpu, companions: Companions = ALONE
) -> DryRun:
    """A dry run on the CPU alone. It serves for any GPUs, layers, cache type and context."""
    least, most = context_range(settings, model)
    # The engine meets the user's patterns first, because it can be stopped if one runs for ever.
    rules = tuple(
        replace(x, device=CPU) for x in parse_tensor_overrides(settings[TENSOR_OVERRIDES])
    )
    spec = replace(unplaced_spec(settings, model, cpu, None, least, []), tensor_overrides=rules)
    spec = in_ram(settings, companions, spec)
    return DryRun(
        spec=spec,
        contexts=tuple(sorted({min(least, LEAST_AUTOMATIC_CONTEXT), most})),
        weights=tuple(weight_shapes(model)),
        with_mtp=with_mtp(spec) if can_use_mtp(spec, model) else None,
    )


def weight_shapes(model: ModelLayout) -> set[WeightShape]:
    return {WeightShape(x.type_id, x.shape) for x in model.tensors if len(x.shape) in (2, 3)}
