"""Decides what each engine loads, and steps down when memory runs out."""

import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol

from launcher.hardware.advice import users_text
from launcher.hardware.cpu import probe_cpu
from launcher.hardware.nvidia import card_of
from launcher.loading import ceilings, failures
from launcher.loading.audit import audit
from launcher.loading.survey import Survey, connect_engine, engine_environment, survey
from launcher.loading.trials import calibrate, settle
from launcher.models.checks import check_vocabulary
from launcher.models.layout import ModelLayout
from launcher.planning.plan import Plan
from launcher.planning.situation import Situation
from launcher.settings.values import Settings
from launcher.units import size_text
from runtime.errors import EngineError
from runtime.host.link import EngineDied, EngineLink
from runtime.protocol import CPU, RPC, Loaded, LoadSpec

# What is kept of a device's use at each step down. A near miss is the likeliest.
_STEPS = (0.9, 0.7, 0.5)
_KEPT_AS_SET = (
    "What you set is never lowered: --autofit and an unset --contextsize let Pannier choose."
)


class LoadObserver(Protocol):
    def notices(self, notices: Iterable[str]) -> None: ...
    def planned(self, situation: Situation, plan: Plan) -> None: ...


def recalled(situation: Situation) -> tuple[Situation, list[str]]:
    if not (known := ceilings.recall(situation)):
        return situation, []
    limits = ", ".join(f"{size_text(size)} of {device}" for device, size in known.items())
    notice = (
        f"This model ran out of memory here before, so the plan keeps to {limits}. "
        f"To forget that, delete {ceilings.ceilings_path(situation)}"
    )
    return replace(situation, ceilings=known), [notice]


def memory_users(found: Survey) -> list[str]:
    cards = ((gpu, card_of(gpu, found.nvidia.cards)) for gpu in found.machine.gpus)
    return [
        f"{gpu.name} is also used by {users_text(card)}."
        for gpu, card in cards
        if card and card.users
    ]


class ModelLoader:
    """The host calls it from one thread."""

    def __init__(
        self,
        settings: Settings,
        model: ModelLayout,
        lora: ModelLayout | None,
        observer: LoadObserver,
    ) -> None:
        self._settings = settings
        self._model = model
        self._lora = lora
        self._observer = observer
        self.environment = engine_environment(settings)
        self._current: tuple[Situation, Plan] | None = None
        self._steps_taken = 0
        self._shortage: EngineDied | None = None
        self._learned = False

    def choose(self, engine: EngineLink) -> LoadSpec:
        if not self._current:
            self._current = self._first_plan(engine)
        elif self._shortage:
            self._current = self._smaller_plan(engine, *self._current, self._shortage)
            self._shortage = None
        else:
            connect_engine(engine, self._settings)
        return self._current[1].spec

    def loaded(self, report: Loaded) -> None:
        assert self._current
        situation, plan = self._current
        self._observer.notices(audit(plan, report, can_spill=sys.platform == "win32"))
        if self._learned:
            self._learned = False
            try:
                ceilings.remember(situation, situation.ceilings)
            except OSError as error:
                self._observer.notices([f"What worked cannot be saved for next time: {error}."])

    def explain(self, death: EngineDied, loading: bool) -> EngineError:
        return failures.explain(death, loading, self._settings, self._model)

    def step_down(self, death: EngineDied) -> bool:
        if self._current and failures.ran_out_of_memory(death) and self._steps_taken < len(_STEPS):
            self._shortage = death
        return self._shortage is death

    def _first_plan(self, engine: EngineLink) -> tuple[Situation, Plan]:
        found = survey(engine, self._settings)
        calibration = calibrate(engine, self._settings, self._model, probe_cpu())
        check_vocabulary(self._model)
        situation, notices = recalled(
            Situation(self._settings, self._model, found.machine, calibration, self._lora)
        )
        situation, plan = settle(engine, situation)
        tight = plan.problem or plan.devices[-1].layers
        self._observer.notices(
            [*found.problems, *notices, *plan.notices, *(memory_users(found) if tight else ())]
        )
        self._observer.planned(situation, plan)
        if plan.problem:
            raise plan.problem
        return situation, plan

    def _smaller_plan(
        self, engine: EngineLink, situation: Situation, failed: Plan, death: EngineDied
    ) -> tuple[Situation, Plan]:
        found = survey(engine, self._settings)
        situation = replace(situation, machine=found.machine)
        used = {
            x.name: x.use.total_bytes
            for x in failed.devices
            if x.name in _short_devices(death, failed, situation)
        }
        # If another program took the memory, the new probe shows it, and there is nothing to learn.
        steps = (None, *_STEPS[self._steps_taken :])
        self._steps_taken += 1
        for share in steps:
            lowered = {name: int(size * share) for name, size in used.items()} if share else {}
            candidate, plan = settle(
                engine, replace(situation, ceilings={**situation.ceilings, **lowered})
            )
            if not plan.problem and any(
                x.use.total_bytes < used.get(x.name, 0) for x in plan.devices
            ):
                self._learned |= bool(lowered)
                change = _difference(failed, plan)
                self._observer.notices(
                    [
                        f"{' and '.join(used)} ran out of memory. Trying again with {change}.",
                        *memory_users(found),
                    ]
                )
                self._observer.planned(candidate, plan)
                return candidate, plan
        error = self.explain(death, loading=True)
        raise EngineError(
            error.cause, f"{_KEPT_AS_SET} {error.remedy}" if failed.by_hand else error.remedy
        )


def _short_devices(death: EngineDied, plan: Plan, situation: Situation) -> list[str]:
    named = re.findall(r"(?:unable|failed) to allocate (\S+) buffer", "\n".join(death.log[-50:]))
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
