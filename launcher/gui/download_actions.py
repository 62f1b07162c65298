"""Downloads, conversions and quantisations. Each is the command of that name, in a child."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication, QWidget

from launcher import events, storage
from launcher.gui import dialogs
from launcher.gui.file_actions import FileActions
from launcher.gui.forms.convert_form import ConvertForm
from launcher.gui.forms.form import Form
from launcher.gui.forms.offers_dialog import OffersDialog
from launcher.gui.forms.quantise_form import QuantiseForm
from launcher.gui.forms.table import Record
from launcher.gui.state.document import Document
from launcher.gui.state.job import Job
from launcher.gui.state.live_plan import LivePlan
from launcher.gui.wording import failure_lines
from launcher.library.catalogue import Choice
from launcher.models.stores import FOLDER, OWN
from launcher.quantising.report import preview_text, quality_text
from launcher.settings.command_line import is_config
from launcher.settings.options.companions import PROJECTOR
from launcher.settings.options.text import MODEL
from launcher.settings.paths import download_folder, without_credentials
from launcher.settings.values import Source
from launcher.texts import printable

Then = Callable[[Record], object]


class DownloadActions(QObject):
    # With the path of a new model.
    arrived = Signal(str)
    told = Signal(str)

    def __init__(
        self, window: QWidget, document: Document, files: FileActions, live_plan: LivePlan
    ) -> None:
        super().__init__(window)
        self._window, self._document, self._files = window, document, files
        self._live_plan = live_plan
        self.job = Job(self)
        self.job.ended.connect(self._ended)
        self._after: Callable[[events.Done | events.Failure], object] = lambda _: None
        self._convert_form: ConvertForm | None = None
        self._quantise_form: QuantiseForm | None = None

    def use(self, path: str, projector: str | None, is_same_model: bool = False) -> None:
        self._files.open(Path(path))
        if projector:
            self._document.set(PROJECTOR, projector)
        elif not is_same_model and self._document.settings.source(PROJECTOR) is not Source.FILE:
            # It came with another model. A config's own stays.
            self._document.unset(PROJECTOR)

    def get(self, choice: Choice) -> None:
        self._run(["pull", choice.key, *self._folder_flags], "Not downloaded", self._arrived)

    def look_up(self, typed: str) -> None:
        def take(offer: Record, with_projector: bool) -> None:
            words = [
                "pull",
                offer["reference"] or typed,
                *([] if with_projector else ["--nommproj"]),
            ]
            self._run([*words, *self._folder_flags], "Not downloaded", self._arrived)

        def show(report: Record) -> None:
            OffersDialog(self._window, without_credentials(typed), report, take).open()

        if "/" not in typed or typed.startswith("-"):
            body = [
                "Type a name such as Qwen/Qwen3-4B-GGUF, or paste the address of a model's page "
                "or file."
            ]
            dialogs.ask(self._window, "That is not a repository or a link", body, {"OK": None})
        elif is_config(typed):
            body = ["Save it with your browser, and open it here."]
            dialogs.ask(self._window, "That is a config", body, {"OK": None})
        else:
            machine = map("=".join, self._live_plan.flags_for_idle_machine.items())
            self._run(["pull", typed, "--dry-run", *machine], "It cannot be downloaded", show)

    def convert(self) -> None:
        if not (form := self._convert_form):
            form = self._convert_form = ConvertForm(self._window)
            form.accepted.connect(lambda: self._submit(form, [*form.words(), *self._folder_flags]))
        form.open()

    def quantise(self, model: Record | None) -> None:
        if not (form := self._quantise_form):
            form = self._quantise_form = QuantiseForm(self._window)
            form.accepted.connect(lambda: self._submit(form, form.words()))
        form.gpus_instead = self._live_plan.flags_for_idle_machine.get("--gpus", "")
        if model:
            # Other programs' stores are only read.
            is_ours = model["store"] in (FOLDER, OWN)
            form.folder_instead = None if is_ours else storage.models_folder()
            form.source.setText(model["path"])
        form.open()

    @property
    def _folder_flags(self) -> list[str]:
        folder = download_folder(self._document.settings.search_path)
        return [f"--downloaddir={folder}"] if folder else []

    def _submit(self, form: Form, words: Sequence[str]) -> None:
        def reopen(failure: events.Failure) -> None:
            form.open()
            form.explain(failure)

        self._start(words, self._arrived, reopen)

    def _run(self, words: Sequence[str], heading: str, then: Then) -> None:
        def explain(failure: events.Failure) -> None:
            dialogs.ask(self._window, heading, failure_lines(failure), {"OK": None})

        self._start(words, then, explain)

    def _start(
        self, words: Sequence[str], then: Then, failed: Callable[[events.Failure], object]
    ) -> None:
        if self.job.active:
            body = ["Let it finish, or cancel it at the bottom of the window."]
            dialogs.ask(self._window, "Another job is running", body, {"OK": None})
            return
        self._after = lambda x: then(x.report) if isinstance(x, events.Done) else failed(x)
        self.job.start(words)

    def _ended(self, outcome: events.Done | events.Failure | None) -> None:
        if outcome:
            QApplication.alert(self._window)
            self._after(outcome)
        else:
            self.told.emit("Cancelled. A download goes on from there when you start it again.")

    def _arrived(self, report: Record) -> None:
        path, is_quantised = Path(report["path"]), "source_bytes" in report
        use = partial(self.use, report["path"], report.get("projector"), is_quantised)
        self.arrived.emit(report["path"])
        body = [preview_text(report)] if is_quantised else []
        body += [quality_text(report["quality"])] if report.get("quality") else []
        has_model = self._document.settings[MODEL] != ""
        if not (body or self.job.notices or has_model):
            use()
            self.told.emit(f"{printable(path.name)} is ready. Press Launch.")
            return
        body += map(printable, [*self.job.notices, f"It is in {path.parent}"])
        answers = {"&Use it": use, "Close": None}
        dialogs.ask(self._window, f"{printable(path.name)} is ready", body, answers)
