"""Everything that a plan is made from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from launcher.hardware.machine import Cpu, Machine
from launcher.models.layout import ModelLayout
from launcher.planning.companions import in_ram
from launcher.planning.options import ContextOptions, LoadOptions
from launcher.planning.request import ResidentRequest
from launcher.planning.spec import as_loaded, encoder_spec, speech_spec, unplaced_spec
from launcher.planning.speculation import can_use_mtp, with_mtp
from launcher.planning.tuning import UNTUNED, Tuning
from runtime.protocol import CPU, DryRun, DryRunReport, WeightShape
from runtime.roles import SPEECH, TEXT, TRANSCRIPTION

LEAST_AUTOMATIC_CONTEXT = 4096
MOST_AUTOMATIC_CONTEXT = 32768

# Gets the engine's answer to `calibration_order`.
Calibrate = Callable[[ResidentRequest], DryRunReport]


@dataclass(frozen=True)
class PlanInputs:
    request: ResidentRequest
    machine: Machine
    calibration: DryRunReport
    # By device: what a dry run on it added to our estimate of its compute buffer.
    compute_corrections: Mapping[str, int] = field(default_factory=dict)
    # A dry run has shown that the engine turns it off on these devices.
    lacks_flash_attention: bool = False
    # By device: the most to use, since more ran out of memory.
    ceilings: Mapping[str, int] = field(default_factory=dict)
    # Its values are among the request's options already.
    tuning: Tuning = UNTUNED
    # The calibration of each request that is placed before this one.
    calibrations_before: tuple[DryRunReport, ...] = ()

    @property
    def model(self) -> ModelLayout:
        return self.request.model

    @property
    def options(self) -> LoadOptions:
        return self.request.options

    def with_model(self, model: ModelLayout) -> "PlanInputs":
        """For one of the same shapes, which the calibration serves too."""
        return replace(self, request=replace(self.request, model=model))

    def with_options(self, options: LoadOptions) -> "PlanInputs":
        return replace(self, request=replace(self.request, options=options))


def plan_inputs(request: ResidentRequest, machine: Machine, calibrate: Calibrate) -> PlanInputs:
    before = tuple(map(calibrate, request.before))
    return PlanInputs(request, machine, calibrate(request), calibrations_before=before)


def context_range(context: ContextOptions, model: ModelLayout) -> tuple[int, int]:
    if context.tokens is not None:
        return context.tokens, context.tokens
    most = min(MOST_AUTOMATIC_CONTEXT, max(model.trained_context, 256))
    return min(LEAST_AUTOMATIC_CONTEXT, most), most


def calibration_order(request: ResidentRequest, cpu: Cpu) -> DryRun:
    """A dry run on the CPU alone. It serves for any GPUs, layers, cache type and context."""
    options = request.options
    if request.role in (TRANSCRIPTION, SPEECH):
        # Only a GGUF has a context that a dry run can size.
        spec = speech_spec(request, cpu)
        return DryRun(
            replace(spec, projector=None), (spec.context_tokens,) if spec.projector else ()
        )
    if request.role is not TEXT:
        spec = encoder_spec(request, cpu)
        return DryRun(spec, (spec.context_tokens,))
    model = as_loaded(options.model, request.model)
    least, most = context_range(options.context, model)
    # The engine meets the user's patterns first, because it can be stopped if one runs for ever.
    rules = tuple(replace(x, device=CPU) for x in options.placement.tensor_overrides)
    spec = replace(unplaced_spec(options, model, cpu, None, least, []), tensor_overrides=rules)
    spec = in_ram(options, request.companions, spec)
    return DryRun(
        spec=spec,
        contexts=tuple(sorted({min(least, LEAST_AUTOMATIC_CONTEXT), most})),
        weights=tuple(weight_shapes(model)),
        with_mtp=with_mtp(spec) if can_use_mtp(spec, model) else None,
        fewer_sequences=tuple(
            x for x in (2, 1) if 1 + options.context.guidance <= x < spec.sequences
        ),
    )


def weight_shapes(model: ModelLayout) -> set[WeightShape]:
    return {WeightShape(x.type_id, x.shape) for x in model.tensors if len(x.shape) in (2, 3)}
