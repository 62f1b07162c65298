"""Keeps the preview in step with the settings.

A change gets a draft at once, from arithmetic alone. When the changes rest, the engine is asked
just as a launch would ask it.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from launcher.gui.background import Background, Lane
from launcher.gui.state.document import Document
from launcher.gui.state.plan_preview import Advice, PlanPreview, ReadModel, advise, read_model
from launcher.launching.options import load_options
from launcher.launching.planner import Abandoned, Planner, PlanReport
from launcher.planning.plan import Plan
from launcher.planning.request import ResidentRequest
from launcher.planning.residents import make_plan
from launcher.probing.simulated_machine import SimulatedMachine, flags_for
from launcher.settings.option import Group
from launcher.settings.options import ALL_OPTIONS, hardware, run, server, text, workers
from launcher.settings.paths import MissingFile
from launcher.settings.values import Settings
from runtime.errors import PannierError
from runtime.protocol import DryRunReport

_REST_MS = 250
_PLANNED_GROUPS = (Group.MODEL, Group.COMPANIONS, Group.SPEECH, Group.HARDWARE, Group.WORKERS)
_PLANNED_KEYS = {
    *(x.key for x in ALL_OPTIONS if x.group in _PLANNED_GROUPS),
    *(x.key for x in (server.SEQUENCES, text.GUIDANCE, run.DOWNLOAD_FOLDER, run.IGNORE_MISSING)),
}
# One calibration serves for any values of these. Tensor patterns are not among them: only in the
# engine can one that runs for ever be stopped.
_DRAFTED_KEYS = {
    x.key
    for x in (
        *(text.CONTEXT, hardware.GPU_LAYERS, hardware.TENSOR_SPLIT, hardware.DEVICES),
        *(hardware.AUTOFIT, hardware.CACHE_TYPE, hardware.CPU_EXPERT_LAYERS, hardware.MMAP),
        *(hardware.RESERVE, hardware.RESERVES, hardware.MAIN_GPU, hardware.CACHE_IN_RAM),
    )
}


@dataclass(frozen=True, eq=False)
class _Question:
    settings: Settings
    simulated: SimulatedMachine
    number: int

    def differences(self, other: "_Question") -> set[str]:
        mine, theirs = self._terms(), other._terms()
        return {key for key in mine.keys() | theirs.keys() if mine.get(key) != theirs.get(key)}

    def _terms(self) -> dict[str, Any]:
        chosen = {k: v for k, v in self.settings.chosen.items() if k in _PLANNED_KEYS}
        return chosen | {"simulated": self.simulated, "config": self.settings.config_path}


class LivePlan(QObject):
    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.preview = PlanPreview(pending=True)
        self._document = document
        self._planner = Planner()
        self._question: _Question | None = None
        # The last one that the engine answered, and what drafts are made from.
        self._basis: tuple[_Question, PlanReport] | None = None
        self._shown_number = 0
        self._may_probe = True
        self._files, self._drafts, self._engine = Background(self), Lane(self), Lane(self)
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._rest.timeout.connect(self._confirm)
        document.changed.connect(self._follow_document)

    def refresh(self) -> None:
        """For when the files or the free memory may have changed."""
        if self._question and not self.preview.pending:
            self._question = replace(self._question, number=self._question.number + 1)
            self._show(pending=True)
            self._confirm()

    def release_devices(self, then: Callable[[], object]) -> None:
        """A server is about to use the GPUs and workers, and must have them to itself."""
        self._may_probe = False
        settings = self._document.to_launch

        def survey_while_free() -> None:
            with contextlib.suppress(PannierError, Abandoned):
                if not self._planner.last_survey:
                    self._planner.survey(settings)

        if self._planner.last_survey:
            self._files.run(self._planner.abandon, lambda _: None)
        self._engine.run(survey_while_free, lambda _: then())

    @property
    def flags_for_idle_machine(self) -> dict[str, str]:
        """While a server runs, another model is planned for the memory that was free before it."""
        found = None if self._may_probe else self._planner.last_survey
        return flags_for(found.machine) if found else {}

    def reclaim_devices(self) -> None:
        self._may_probe = True
        self.refresh()

    def close(self) -> None:
        self._question = None
        self._rest.stop()
        self._engine.drop_waiting()
        self._planner.abandon()

    def _follow_document(self) -> None:
        document, last = self._document, self._question
        settings = document.to_launch
        if any(action.option is workers.TARGETS for action in document.unreviewed):
            # Planning would already talk to them.
            settings = settings.without(workers.RPC_MODE)
        question = _Question(settings, document.simulated, last.number + 1 if last else 1)
        differences = question.differences(last) if last else {text.MODEL.key}
        if not differences:
            return
        self._question = question
        if text.MODEL.key in differences:
            self._basis, self._shown_number = None, question.number
            document.lacks_model = False
            self.preview = PlanPreview(survey=self.preview.survey, pending=True)
            self.changed.emit()
            self._confirm()
            return
        self._show(pending=True, stale=True)
        self._rest.start()
        if self._basis and question.differences(self._basis[0]) <= _DRAFTED_KEYS:
            basis = self._basis[1]
            tuned = basis.inputs.tuning.applied_to(load_options(settings))
            self._drafts.drop_waiting()
            self._drafts.run(
                partial(make_plan, basis.inputs.with_options(tuned)),
                partial(self._drafted, question, basis),
            )

    def _drafted(self, question: _Question, basis: PlanReport, plan: Plan) -> None:
        # A draft that is already overtaken still moves the picture along with the slider.
        if question.number > self._shown_number:
            self._shown_number = question.number
            stale = question is not self._question
            self._show(plan_report=replace(basis, plan=plan), error=None, stale=stale)

    def _confirm(self) -> None:
        self._rest.stop()
        if not (question := self._question):
            return
        if not self._engine.idle and self._may_probe:
            self._files.run(self._planner.abandon, lambda _: None)
        if not question.settings[text.MODEL]:
            self._ask_engine(question, None)
            return
        self._files.run(
            partial(read_model, question.settings, self.preview.model),
            partial(self._model_read, question),
            partial(self._failed, question, None),
        )

    def _model_read(self, question: _Question, model: ReadModel | None) -> None:
        if question is self._question:
            self._show(model=model, awaits_download=not model)
            if model:
                self._document.note_opened(model.layout.path)
            self._ask_engine(question, model)

    def _ask_engine(self, question: _Question, model: ReadModel | None) -> None:
        self._engine.run(
            partial(self._engines_answer, question, model),
            partial(self._answered, question, model),
            partial(self._failed, question, model),
        )

    def _engines_answer(
        self, question: _Question, model: ReadModel | None
    ) -> tuple[PlanReport | None, Advice] | None:
        """On the lane's thread. None if it was abandoned."""
        if question is not self._question:
            return None
        try:
            if not model:
                if self._may_probe:
                    self._planner.survey_with_speed(question.settings)
                return None, Advice()
            plan_report = self._planner.plan(
                question.settings, model.layout, question.simulated, self._may_probe
            )
        except Abandoned:
            return None
        return plan_report, advise(plan_report)

    def _answered(
        self,
        question: _Question,
        model: ReadModel | None,
        answer: tuple[PlanReport | None, Advice] | None,
    ) -> None:
        if question is not self._question:
            return
        if not answer:
            self._ask_engine(question, model)
            return
        plan_report, advice = answer
        self._settle(question, plan_report=plan_report, advice=advice, error=None)
        if plan_report and model:
            self._basis = question, plan_report
            if question.settings.is_chosen(text.CONTEXT):
                self._engine.run(
                    partial(self._wide_calibration, question, model),
                    partial(self._widen_basis, question, plan_report),
                )

    def _wide_calibration(self, question: _Question, model: ReadModel) -> DryRunReport | None:
        """Drafts range over the whole slider, not only up to the context that is set."""
        with contextlib.suppress(Abandoned, PannierError):
            options = load_options(question.settings).with_context(None)
            return self._planner.calibration(ResidentRequest(model.layout, options))
        return None

    def _widen_basis(
        self, question: _Question, plan_report: PlanReport, calibration: DryRunReport | None
    ) -> None:
        if calibration and self._basis and self._basis[0] is question:
            inputs = replace(plan_report.inputs, calibration=calibration)
            self._basis = question, replace(plan_report, inputs=inputs)

    def _failed(self, question: _Question, model: ReadModel | None, error: PannierError) -> None:
        if question is self._question:
            self._basis = None
            self._settle(question, model=model, plan_report=None, advice=Advice(), error=error)

    def _settle(self, question: _Question, **changes: Any) -> None:
        self._shown_number = question.number
        self._show(pending=False, stale=False, survey=self._planner.last_survey, **changes)

    def _show(self, **changes: Any) -> None:
        self.preview = preview = replace(self.preview, **changes)
        is_missing = isinstance(preview.error, MissingFile) and not preview.model
        self._document.lacks_model = is_missing or preview.awaits_download
        self.changed.emit()
