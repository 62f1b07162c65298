"""Downloads, conversions and quantisations. Each is the command of that name, in a child."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication, QWidget

from launcher import events, storage
from launcher.downloads.errors import NeedsToken, OnlyCheckpoint
from launcher.downloads.references import Repository, parse_reference
from launcher.gui import dialogs
from launcher.gui.background import Background
from launcher.gui.file_actions import FileActions
from launcher.gui.forms.convert_form import ConvertForm
from launcher.gui.forms.form import Form
from launcher.gui.forms.offers_dialog import OffersDialog
from launcher.gui.forms.quantise_form import QuantiseForm
from launcher.gui.forms.table import Record
from launcher.gui.forms.token_dialog import ask_for_token
from launcher.gui.state.document import Document
from launcher.gui.state.job import Job
from launcher.gui.state.live_plan import LivePlan
from launcher.gui.wording import failure_lines
from launcher.library.catalogue import catalogue
from launcher.library.records import record_of
from launcher.models.recommended_speech import RECOMMENDED, SpeechChoice
from launcher.models.stores import FOLDER, OPENED, OWN
from launcher.quantising.report import preview_text, quality_text
from launcher.settings.command_line import is_config
from launcher.settings.option import Option
from launcher.settings.options import BY_KEY
from launcher.settings.options.companions import PROJECTOR
from launcher.settings.options.text import LORA, MODEL
from launcher.settings.paths import download_folder, without_credentials
from launcher.texts import printable
from runtime.roles import ROLES, TEXT

Then = Callable[[Record], object]

# By a file's role or kind.
_COMPANIONS: dict[str, Option[Any]] = {
    **{role.name: BY_KEY[role.option_key] for role in ROLES if role is not TEXT},
    "mmproj": PROJECTOR,
    "adapter": LORA,
}


class DownloadActions(QObject):
    # With the path of a new model.
    arrived = Signal(str)
    told = Signal(str)
    # With the words to search for.
    search_wanted = Signal(str)
    logged_in = Signal()

    def __init__(
        self, window: QWidget, document: Document, files: FileActions, live_plan: LivePlan
    ) -> None:
        super().__init__(window)
        self._window, self._document, self._files = window, document, files
        self._live_plan = live_plan
        self._disk, self.job = Background(self), Job(self)
        self.job.ended.connect(self._ended)
        self._after: Callable[[events.Done | events.Failure], object] = lambda _: None
        self._convert_form: ConvertForm | None = None
        self._quantise_form: QuantiseForm | None = None

    def use(
        self, path: str, projector: str | None, is_same_model: bool = False, told: str = ""
    ) -> None:
        """For what it is: the text model, or one that runs beside that."""

        def take(record: Record) -> None:
            document = self._document
            if option := _COMPANIONS.get(record.get("role") or record["kind"]):
                document.set(option, option.kind.parse(path))
                self._files.opened.emit()
                self.told.emit(f"“{option.label}” is now {printable(Path(path).name)}.")
                return
            own = projector or (document.settings[PROJECTOR] if is_same_model else "")
            self._files.open(Path(path))
            if own:
                document.set(PROJECTOR, own)
            if told:
                self.told.emit(told)

        self._disk.run(partial(record_of, path), take)

    def get(self, reference: str, with_projector: bool) -> None:
        words = ["pull", reference, *([] if with_projector else ["--nommproj"])]
        self._run([*words, *self.folder_flags], "Not downloaded", self._arrived)

    def get_speech_model(self, choice: SpeechChoice) -> None:
        """The setting gets the word and not the path, so that a config works on any machine."""

        def use(_: Record) -> None:
            self._document.set(BY_KEY[choice.role.option_key], RECOMMENDED)
            self.told.emit(f"{choice.name} is ready, and runs from the next launch.")

        self._run(["pull", choice.key, *self.folder_flags], "Not downloaded", use)

    def join(self, piece: str) -> None:
        self._run(["convert", piece], "The pieces were not joined", self._arrived)

    def look_up(self, typed: str) -> None:
        def take(offer: Record, with_projector: bool) -> None:
            self.get(offer["reference"] or typed, with_projector)

        def show(report: Record) -> None:
            OffersDialog(self._window, without_credentials(typed), report, take).open()

        if is_config(typed):
            body = ["Save it with your browser, and open it here."]
            dialogs.ask(self._window, "That is a config", body, {"OK": None})
        else:
            words = ["pull", typed, "--dry-run", *self.machine_flags]
            self._run(words, "It cannot be downloaded", show)

    def convert(self, source: str = "") -> None:
        if not (form := self._convert_form):
            form = self._convert_form = ConvertForm(self._window)
            form.accepted.connect(lambda: self._submit(form, [*form.words(), *self.folder_flags]))
        if source:
            form.source.setText(source)
        form.open()

    def quantise(self, model: Record | None) -> None:
        if not (form := self._quantise_form):
            form = self._quantise_form = QuantiseForm(self._window)
            form.accepted.connect(lambda: self._submit(form, form.words()))
        form.gpus_instead = self._live_plan.flags_for_idle_machine.get("--gpus", "")
        if model:
            # Other programs' stores are only read.
            is_ours = model["store"] in (FOLDER, OPENED, OWN)
            form.folder_instead = None if is_ours else storage.models_folder()
            form.source.setText(model["path"])
        form.open()

    @property
    def machine_flags(self) -> list[str]:
        return [*map("=".join, self._live_plan.flags_for_idle_machine.items())]

    @property
    def folder_flags(self) -> list[str]:
        folder = download_folder(self._document.settings.search_path)
        return [f"--downloaddir={folder}"] if folder else []

    def _submit(self, form: Form, words: Sequence[str]) -> None:
        def reopen(failure: events.Failure) -> None:
            form.open()
            form.explain(failure)

        self._start(words, self._arrived, reopen)

    def _run(self, words: Sequence[str], heading: str, then: Then) -> None:
        def explain(failure: events.Failure) -> None:
            if failure.kind == OnlyCheckpoint.__name__ and (name := _repository_in(words)):
                self._offer_conversion(name)
            else:
                dialogs.ask(self._window, heading, failure_lines(failure), {"OK": None})

        self._start(words, then, explain)

    def _start(
        self, words: Sequence[str], then: Then, failed: Callable[[events.Failure], object]
    ) -> None:
        if self.job.active:
            body = ["Let it finish, or cancel it at the bottom of the window."]
            dialogs.ask(self._window, "Another job is running", body, {"OK": None})
            return

        def after(outcome: events.Done | events.Failure) -> None:
            if isinstance(outcome, events.Done):
                then(outcome.report)
            elif outcome.kind == NeedsToken.__name__ and (name := _repository_in(words)):
                self._log_in(name, outcome.cause, partial(self._start, words, then, failed))
            else:
                failed(outcome)

        self._after = after
        self.job.start(words)

    def _log_in(self, repository: str, cause: str, again: Callable[[], object]) -> None:
        def refused(failure: events.Failure) -> None:
            if failure.kind == NeedsToken.__name__:
                self._log_in(repository, f"{failure.cause} {failure.remedy}", again)
            else:
                dialogs.ask(
                    self._window, "The token was not saved", failure_lines(failure), {"OK": None}
                )

        def take(token: str) -> None:
            self._start(["login", token, repository], go_on, refused)

        def go_on(_: object) -> None:
            self.logged_in.emit()
            again()

        ask_for_token(self._window, repository, cause, take)

    def _offer_conversion(self, repository: str) -> None:
        body = [
            "It is in safetensors files. Somebody may have published a GGUF of it, which is a "
            "smaller download. Pannier can also convert the most common families itself."
        ]
        answers = {
            "&Find a GGUF": partial(self.search_wanted.emit, repository.partition("/")[2]),
            "C&onvert…": partial(self.convert, repository),
            "Cancel": None,
        }
        dialogs.ask(self._window, f"{repository} has no GGUF file", body, answers)

    def _ended(self, outcome: events.Done | events.Failure | None) -> None:
        if outcome:
            QApplication.alert(self._window)
            self._after(outcome)
        else:
            self.told.emit("Cancelled. A download resumes when you start it again.")

    def _arrived(self, report: Record) -> None:
        path, is_quantised = Path(report["path"]), "source_bytes" in report
        use = partial(self.use, report["path"], report.get("projector"), is_quantised)
        self.arrived.emit(report["path"])
        body = [preview_text(report)] if is_quantised else []
        body += [quality_text(report["quality"])] if report.get("quality") else []
        has_model = self._document.settings[MODEL] != ""
        if not (body or self.job.notices or has_model):
            use(told=f"{printable(path.name)} is ready. Press Launch.")
            return
        body += map(printable, [*self.job.notices, f"It is in {path.parent}"])
        answers = {"&Use it": use, "Close": None}
        dialogs.ask(self._window, f"{printable(path.name)} is ready", body, answers)


def _repository_in(words: Sequence[str]) -> str | None:
    """Of a command that downloads."""
    if words[0] not in ("pull", "convert"):
        return None
    typed = next((x.reference for x in catalogue() if x.key == words[1]), words[1])
    reference = parse_reference(typed, may_be_path=False)
    return reference.name if isinstance(reference, Repository) else None
