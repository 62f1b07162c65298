"""Lets the engine try plans without allocating, until one is known to the byte."""

from collections.abc import Mapping
from dataclasses import replace

from launcher.hardware.machine import Cpu
from launcher.models.checks import check_text_model
from launcher.models.companions import ALONE, Companions
from launcher.models.layout import ModelLayout
from launcher.planning.plan import Plan, make_plan
from launcher.planning.situation import Situation, calibration_order
from launcher.planning.spec import as_loaded
from launcher.settings.values import Settings
from runtime.errors import EngineError
from runtime.host.link import EngineLink
from runtime.protocol import DryRun, DryRunReport

DRY_RUN_DEADLINE_S = 60
_MOST_TRIALS = 3


def calibrate(
    engine: EngineLink,
    settings: Settings,
    model: ModelLayout,
    cpu: Cpu,
    companions: Companions = ALONE,
) -> DryRunReport:
    model = as_loaded(settings, model)
    check_text_model(model)
    return dry_run(engine, calibration_order(settings, model, cpu, companions))


def settle(engine: EngineLink, situation: Situation) -> tuple[Situation, Plan]:
    """Plans, and replaces the estimated compute buffers with the engine's own figures."""
    plan = make_plan(situation)
    present = all(gpu.present for gpu in situation.machine.gpus)
    for trial in range(_MOST_TRIALS):
        # A tensor split's buffers are logged as one, so they cannot be told apart.
        if not (present and plan.spec.devices and plan.spec.split_mode == "layer"):
            break
        alone = replace(plan.spec, projector=None, embedder=None, draft_model=None)
        report = dry_run(engine, DryRun(alone, (plan.spec.context_tokens,)))
        measured = report.contexts[0].compute_bytes
        corrections = dict(situation.compute_corrections)
        for device in plan.devices:
            error = measured.get(device.name, 0) - device.use.compute_bytes
            if device.use.total_bytes:
                # Later trials only add, so that two plans cannot chase each other.
                change = max(error, 0) if trial else error
                corrections[device.name] = corrections.get(device.name, 0) + change
        situation = replace(situation, compute_corrections=corrections)
        tried, plan = plan, make_plan(situation)
        if plan.spec == replace(tried.spec, saved_ram_bytes=plan.spec.saved_ram_bytes):
            return situation, _with_compute(plan, measured)
    return situation, plan


def _with_compute(plan: Plan, measured: Mapping[str, int]) -> Plan:
    devices = (
        replace(
            x, use=replace(x.use, compute_bytes=measured.get(x.name, 0)), compute_is_estimate=False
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
