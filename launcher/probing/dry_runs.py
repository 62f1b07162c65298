"""Lets the engine try plans without allocating, until one is known to the byte."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from launcher.hardware.machine import Cpu
from launcher.models.checks import check_text_model
from launcher.planning.buffers import real_compute_bytes
from launcher.planning.inputs import PlanInputs, calibration_order
from launcher.planning.plan import Plan
from launcher.planning.request import ResidentRequest
from launcher.planning.residents import make_plan
from launcher.planning.spec import as_loaded
from runtime.errors import EngineError
from runtime.host.link import EngineLink
from runtime.protocol import DryRun, DryRunReport
from runtime.roles import TEXT

DRY_RUN_DEADLINE_S = 60
_MOST_TRIALS = 5


def calibrate(engine: EngineLink, cpu: Cpu, request: ResidentRequest) -> DryRunReport:
    check_text_model(as_loaded(request.options.model, request.model))
    return dry_run(engine, calibration_order(request, cpu))


def settle(engine: EngineLink, inputs: PlanInputs) -> tuple[PlanInputs, Plan]:
    """Plans, and replaces the estimated compute buffers with the engine's own figures."""
    plan = make_plan(inputs)
    absent = tuple(gpu.name for gpu in inputs.machine.gpus if not gpu.present)
    for trial in range(_MOST_TRIALS):
        if not plan.spec.devices or plan.role is not TEXT:
            break
        alone = replace(plan.spec, projector=None, draft_model=None)
        order = DryRun(alone, (plan.spec.context_tokens,), absent_gpus=absent)
        (report,) = dry_run(engine, order).contexts
        sizes = real_compute_bytes(report, inputs.model, plan.spec)
        measured = _with_compute(plan, sizes, absent)
        corrections = dict(inputs.compute_corrections)
        for estimate, device in zip(plan.devices, measured.devices, strict=True):
            error = device.use.compute_bytes - estimate.use.compute_bytes
            if estimate.use.total_bytes:
                # Later trials only add, so that two plans cannot chase each other.
                change = max(error, 0) if trial else error
                corrections[device.name] = corrections.get(device.name, 0) + change
        inputs = replace(
            inputs,
            compute_corrections=corrections,
            lacks_flash_attention=inputs.lacks_flash_attention or report.lacks_flash_attention,
        )
        plan = make_plan(inputs)
        if plan.spec == replace(measured.spec, saved_ram_bytes=plan.spec.saved_ram_bytes):
            return inputs, _with_compute(plan, sizes, absent)
    return inputs, plan


def _with_compute(plan: Plan, measured: Mapping[str, int], absent: Collection[str]) -> Plan:
    devices = (
        replace(
            x,
            use=replace(x.use, compute_bytes=measured.get(x.name, 0) + x.scratch_bytes),
            compute_is_estimate=x.compute_is_estimate and x.name in absent,
        )
        for x in plan.devices
    )
    return replace(plan, devices=tuple(devices))


def dry_run(engine: EngineLink, order: DryRun) -> DryRunReport:
    try:
        return engine.dry_run(order, DRY_RUN_DEADLINE_S)
    except TimeoutError:
        raise EngineError(
            f"The engine did not size the model within {DRY_RUN_DEADLINE_S} seconds.",
            "Check that its drive and any workers respond, and that no pattern of "
            "--overridetensors nests repetitions, as (.*)* does.",
        ) from None
