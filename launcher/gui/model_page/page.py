"""Puts the first screen together."""

from collections.abc import Callable, Iterator

from PySide6.QtWidgets import QSpinBox, QWidget

from launcher.gui.download_actions import DownloadActions
from launcher.gui.file_actions import FileActions
from launcher.gui.launching import Launching
from launcher.gui.model_page.controls import Controls
from launcher.gui.model_page.memory_panel import MemoryPanel
from launcher.gui.model_page.model_card import ModelCard
from launcher.gui.model_page.own_settings import OwnSettings
from launcher.gui.model_page.trade_offs import TradeOffs
from launcher.gui.model_page.welcome import Welcome
from launcher.gui.state.document import Document
from launcher.gui.state.live_plan import LivePlan
from launcher.gui.widgets import (
    Card,
    Notes,
    Problem,
    button,
    column,
    copy_button,
    flush,
    holding,
    label,
    literal,
    row,
    scrolling,
    set_role,
)
from launcher.gui.wording import change_text, labels_of, with_labels
from launcher.launching.requests import can_serve
from launcher.models.file_signatures import InPieces
from launcher.models.ollama_layout import OllamaLayout
from launcher.probing.simulated_machine import THIS_MACHINE
from launcher.settings.options import run
from launcher.settings.options.text import MODEL
from launcher.settings.options.workers import RPC_MODE, TARGETS
from launcher.settings.paths import MissingFile
from launcher.texts import printable
from runtime.errors import PannierError

_CONTROLS_WIDTH_CHARACTERS = 46
_OWN_REMEDIES: dict[type[PannierError], str] = {
    InPieces: "Join the pieces",
    OllamaLayout: "Find its GGUF",
}
# The picture says these itself.
_SHOWN_BY_THE_PICTURE = ("Those GPUs are not here", "RAM is assumed")


class ModelPage(QWidget):
    def __init__(
        self,
        document: Document,
        live_plan: LivePlan,
        files: FileActions,
        launching: Launching,
        report: Callable[[], str],
        downloads: DownloadActions,
        show_library: Callable[[], object],
        show_catalogue: Callable[[], object],
    ) -> None:
        super().__init__()
        self._document, self._live_plan, self._downloads = document, live_plan, downloads
        self.welcome = Welcome(
            files, downloads, launching.launch_starter, show_library, show_catalogue
        )
        self.own_settings, self.trade_offs = OwnSettings(document), TradeOffs(document, live_plan)
        self.card = ModelCard(files, self.own_settings)
        self.memory = MemoryPanel(document, live_plan, downloads.search_wanted.emit)
        self.controls = Controls(document, live_plan)
        self.controls.setFixedWidth(
            self.fontMetrics().averageCharWidth() * _CONTROLS_WIDTH_CHARACTERS + 30
        )
        self._locate = button("Locate…", files.locate_model, "primary")
        self._fix = button("", self._apply_remedy, "primary")
        self._problem = Problem(
            self._locate,
            self._fix,
            button("Check again", live_plan.refresh),
            copy_button("Copy report", report),
        )
        self._review_text = label()
        review = row(button("Revie&w…", launching.review))
        review.insertWidget(0, self._review_text, 1)
        self._review = Card("note").fill(review)
        self._notes, self._plan = Notes(), holding(row(self.memory, self.controls, spacing=10))
        content = column(
            self.welcome,
            self.card,
            self._problem,
            self._review,
            self._plan,
            self.trade_offs,
            self._notes,
            spacing=10,
        )
        content.addStretch(2)
        content.insertStretch(0, 0)
        self._content = content
        self.setLayout(flush(column(scrolling(content))))
        document.changed.connect(self._refresh)
        live_plan.changed.connect(self._refresh)

    def commit(self) -> bool:
        """Takes what is still being typed. False if it cannot be taken."""
        for box in self.findChildren(QSpinBox):
            if box.hasFocus():
                box.interpretText()
        return self.controls.take_ratio()

    def _refresh(self) -> None:
        preview, typed = self._live_plan.preview, self._document.settings[MODEL]
        self.welcome.setVisible(not typed)
        self._content.setStretch(0, 0 if typed else 1)
        self.card.setVisible(bool(typed))
        self.welcome.show_preview(preview)
        self.card.show_preview(typed, preview)
        # A readable model keeps its controls, since a setting may be what is wrong.
        self._plan.setVisible(bool(preview.model))
        self.memory.refresh()
        self.controls.refresh()
        self.trade_offs.refresh()
        self.own_settings.refresh()
        self._show_problem()
        self._show_review()
        self._notes.show_notes(self._notices())

    def _show_problem(self) -> None:
        preview = self._live_plan.preview
        if not (error := preview.error):
            self._problem.hide()
            return
        moved = isinstance(error, MissingFile) and not preview.model
        self._locate.setVisible(moved)
        fix = _OWN_REMEDIES.get(type(error)) or (change_text(error.flags) if error.flags else "")
        self._fix.setVisible(bool(fix))
        self._fix.setText(literal(fix))
        is_offered = (moved and bool(error.flags)) or type(error) in _OWN_REMEDIES
        set_role(self._locate, "" if is_offered else "primary")
        self._problem.explain(error.cause, "" if is_offered else error.remedy)

    def _show_review(self) -> None:
        happening = [action for action in self._document.unreviewed if action.happens]
        listed = happening or self._document.declined
        self._review.setVisible(bool(listed))
        lines = [
            "Once you allow it, this config will:" if happening else "Launches leave this out:"
        ]
        lines += [f"\N{BULLET} {with_labels(printable(action.text))}" for action in listed]
        if any(action.option is TARGETS for action in happening):
            lines.append("Until then, those workers are left out of the plan.")
        self._review_text.setText("\n".join(lines))

    def _notices(self) -> Iterator[str]:
        preview, settings = self._live_plan.preview, self._document.settings
        if plan_report := preview.plan_report:
            if plan_report.plan.problem and not preview.advice.alternatives and not preview.pending:
                yield plan_report.plan.problem.remedy
            yield from plan_report.plan.notices
            yield from (x for x in plan_report.notices if not x.startswith(_SHOWN_BY_THE_PICTURE))
        elif preview.survey:
            yield from preview.survey.problems
        if preview.model and preview.model.lack and self._document.simulated == THIS_MACHINE:
            yield str(preview.model.lack)
        if can_serve(settings) and not settings[MODEL]:
            yield "No text model is chosen. Launch serves without one."
        elif (file := self._document.workspace.file) and not settings[MODEL]:
            yield f"{file.path.name} is open, and names no text model. Choose one to go with it."
        yield from self._document.notices
        ways = [x.key for x in (run.PROMPT, run.TERMINAL_CHAT, run.BENCHMARK) if settings[x]]
        if ways := ways + ([RPC_MODE.key] if settings[RPC_MODE] == "host" else []):
            yield (
                "Launch always starts a server. These settings work only in a terminal, with File "
                f"> Copy command line: {labels_of(ways)}."
            )

    def _apply_remedy(self) -> None:
        match error := self._live_plan.preview.error:
            case InPieces():
                self._downloads.join(str(error.piece))
            case OllamaLayout():
                self._downloads.search_wanted.emit(error.search_words)
            case PannierError():
                self._document.apply_flags(error.flags)
