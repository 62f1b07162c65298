"""Decides what each engine loads, and steps down when memory runs out."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Protocol

from launcher.diagnosis import failures
from launcher.diagnosis.out_of_memory import out_of_memory
from launcher.hardware.advice import users_text
from launcher.hardware.bandwidth import with_bandwidth
from launcher.hardware.cards import Card
from launcher.hardware.nvidia import card_of
from launcher.launching import ceilings, recovery
from launcher.launching.audit import audit
from launcher.launching.budget import MemoryBudget, Share
from launcher.launching.spills import find_spills
from launcher.launching.stored_tunings import with_stored_tuning
from launcher.models.checks import check_vocabulary
from launcher.planning.alternatives import ways_to_fit
from launcher.planning.inputs import LEAST_AUTOMATIC_CONTEXT, PlanInputs, plan_inputs
from launcher.planning.plan import Plan
from launcher.planning.request import ResidentRequest
from launcher.probing.dry_runs import calibrate, settle
from launcher.probing.survey import Survey, connect_engine, engine_environment, survey
from launcher.storage import conversations_folder
from launcher.units import size_text
from runtime.errors import EngineError
from runtime.host.link import EngineDied, EngineLink
from runtime.protocol import Loaded, LoadSpec
from runtime.roles import TEXT

ALSO_USED_BY = "is also used by"
_LEAST_USEFUL_CONTEXT = 512
_KEPT_AS_SET = (
    "Pannier never lowers a value that you set. To let it choose, add --autofit and leave "
    "--contextsize unset."
)
_END_THE_SPILL = "Close other programs that use the GPU, or lower --gpulayers or --contextsize."


class LoadObserver(Protocol):
    def notices(self, notices: Iterable[str]) -> None: ...
    def planned(self, inputs: PlanInputs, plan: Plan) -> None: ...
    def loaded(self, title: str, plan: Plan, report: Loaded) -> None: ...


def recalled(inputs: PlanInputs) -> tuple[PlanInputs, list[str]]:
    if not (known := ceilings.recall(inputs)):
        return inputs, []
    limits = ", ".join(f"{size_text(size)} of {device}" for device, size in known.items())
    notice = (
        f"This model ran out of memory here before, so automatic choices keep to {limits}. "
        f"To forget that, delete {ceilings.ceilings_path(inputs)}"
    )
    return replace(inputs, ceilings=known), [notice]


def memory_users(found: Survey) -> list[str]:
    cards = ((gpu, card_of(gpu, found.nvidia.cards)) for gpu in found.machine.gpus)
    return [
        f"{gpu.name} {ALSO_USED_BY} {users_text(card)}."
        for gpu, card in cards
        if card and card.users
    ]


class ModelLoader:
    """The host calls it from one thread."""

    def __init__(
        self, request: ResidentRequest, observer: LoadObserver, share: Share | None = None
    ) -> None:
        """Without a share of a server's budget, it has all that is free."""
        self._request = request
        self._share = share or MemoryBudget().new_share(None, None)
        self.role, self.title = request.role, request.title
        self._engine_options = request.options.engine
        self._observer = observer
        self.environment = engine_environment(self._engine_options)
        self._current: tuple[PlanInputs, Plan] | None = None
        self._steps_taken = 0
        self._shortage: recovery.Shortage | None = None
        self._cards: tuple[Card, ...] = ()
        self._has_guessed = False
        # The current plan's ceilings are new, and are stored once it has answered a request.
        self._learned = False
        # The current plan has loaded, so it is better than none.
        self._has_run = False

    def choose(self, engine: EngineLink) -> LoadSpec:
        if not self._current:
            self._current = self._first_plan(engine)
        elif self._shortage:
            self._current = self._smaller_plan(engine, *self._current, self._shortage)
            self._shortage = None
        else:
            connect_engine(engine, self._engine_options)
        self._share.plan = self._current[1]
        if self.role is not TEXT:
            return self._current[1].spec
        return replace(
            self._current[1].spec,
            saved_folder=conversations_folder(),
            saved_disk_bytes=self._request.options.prompt_cache.disk_bytes,
        )

    def accept(self, report: Loaded) -> bool:
        assert self._current
        inputs, plan = self._current
        self._has_run = True
        if spills := find_spills(plan, report, inputs.machine.gpus, self._cards):
            shortage = recovery.spilled(spills)
            if recovery.can_be_lowered(inputs, plan, shortage, self._steps_taken):
                self._shortage = shortage
                return False
            autofit = " --autofit lets Pannier choose the layers." if plan.by_hand else ""
            self._observer.notices([f"{shortage.cause} {_END_THE_SPILL}{autofit}"])
        self._observer.loaded(self._request.title, plan, report)
        self._observer.notices(audit(plan, report))
        self._learned &= not spills
        return True

    def has_answered(self) -> None:
        if self._current and self._learned and not self._has_guessed:
            self._learned = False
            try:
                ceilings.remember(self._current[0])
            except OSError as error:
                self._observer.notices([f"What worked cannot be saved for next time: {error}."])

    def explain(self, death: EngineDied, loading: bool) -> EngineError:
        error = failures.explain(death, loading, self._engine_options, self._request)
        lacked_memory = failures.was_killed(death) or out_of_memory(death)
        if self._current and self.role is TEXT and lacked_memory:
            tokens = self._current[1].spec.context_tokens
            halved = tokens // 2
            error.flags = ("--contextsize", str(halved)) if halved >= _LEAST_USEFUL_CONTEXT else ()
            is_automatic = self._request.options.context.tokens is None
            if error.flags and is_automatic and tokens <= LEAST_AUTOMATIC_CONTEXT:
                error.remedy = (
                    f"Pannier does not go below a context of {tokens} by itself: try "
                    f"--contextsize {halved}, or less. {error.remedy}"
                )
        return error

    def step_down(self, death: EngineDied, loading: bool) -> bool:
        # It may be loaded again as it is, and then answer a smaller request.
        self._learned &= not out_of_memory(death)
        if not self._current or self._steps_taken >= len(recovery.STEPS):
            return False
        inputs, plan = self._current
        shortage = recovery.failed_allocation(death, plan, inputs)
        # What the user has set loads again as it is, and only the requests in progress fail.
        if shortage and (
            loading or recovery.can_be_lowered(inputs, plan, shortage, self._steps_taken)
        ):
            self._shortage = shortage
            self._has_run &= not loading
        return bool(self._shortage)

    def _survey(self, engine: EngineLink, is_connected: bool = False) -> Survey:
        options = self._engine_options
        found = survey(engine, replace(options, workers=None) if is_connected else options)
        self._cards = found.nvidia.cards
        return replace(found, machine=self._share.available(found.machine))

    def _first_plan(self, engine: EngineLink) -> tuple[PlanInputs, Plan]:
        self._share.wait_for_turn()
        found = self._survey(engine)
        calibrated = partial(calibrate, engine, found.machine.cpu)
        machine = with_bandwidth(found.machine, self._request.model.size_bytes)
        inputs, notices = recalled(plan_inputs(self._request, machine, calibrated))
        if self.role is TEXT:
            check_vocabulary(inputs.model)
        while self._share.make_room(inputs):
            found = self._survey(engine, is_connected=True)
            inputs = replace(inputs, machine=found.machine)
        inputs, tuned = with_stored_tuning(inputs, calibrated)
        inputs, plan = settle(engine, inputs)
        tight = plan.problem or plan.devices[-1].layers
        # The text model tells of them.
        problems = (
            ()
            if inputs.options.encoder.precedes_text_model and self.role is not TEXT
            else found.problems
        )
        self._observer.notices(
            [
                *inputs.model.suspicions,
                *problems,
                *notices,
                *tuned,
                *plan.notices,
                *(memory_users(found) if tight else ()),
            ]
        )
        self._observer.planned(inputs, plan)
        if plan.problem:
            plan.problem.flags = next(
                (tuple(x.flags.split()) for x in ways_to_fit(inputs, plan)), ()
            )
            raise plan.problem
        return inputs, plan

    def _smaller_plan(
        self, engine: EngineLink, inputs: PlanInputs, failed: Plan, shortage: recovery.Shortage
    ) -> tuple[PlanInputs, Plan]:
        found = self._survey(engine)
        smaller = recovery.smaller_plan(
            engine, replace(inputs, machine=found.machine), failed, shortage, self._steps_taken
        )
        self._steps_taken += 1
        if not smaller:
            if self._has_run:
                self._steps_taken, self._has_run = len(recovery.STEPS), False
                return inputs, failed
            assert shortage.death
            error = self.explain(shortage.death, loading=True)
            if failed.by_hand:
                raise EngineError(error.cause, f"{_KEPT_AS_SET} {error.remedy}", ("--autofit",))
            raise error
        self._has_run = False
        self._learned = smaller.inputs.ceilings != inputs.ceilings
        self._has_guessed |= not shortage.is_located
        self._observer.notices([smaller.notice, *memory_users(found)])
        self._observer.planned(smaller.inputs, smaller.plan)
        return smaller.inputs, smaller.plan
