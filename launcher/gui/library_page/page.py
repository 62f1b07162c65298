"""The models on this machine, and the ways to get more."""

from functools import partial
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLineEdit, QMenu, QPushButton, QWidget

from launcher import events
from launcher.gui import dialogs
from launcher.gui.download_actions import DownloadActions
from launcher.gui.forms.form import typed_in
from launcher.gui.forms.table import Table
from launcher.gui.state.document import Document
from launcher.gui.state.job import Job
from launcher.gui.widgets import MARGIN, STRETCH, button, column, label, literal, row, selectable
from launcher.gui.wording import counted
from launcher.library.model_view import MODEL_COLUMNS, model_cells
from launcher.library.records import TEXT
from launcher.settings.paths import download_folder
from launcher.texts import printable, shortened

_EMPTY = (
    "No models were found in Pannier's folder, or in those of Hugging Face, LM Studio and Ollama. "
    "Download one above, or add your own folder."
)


class LibraryPage(QWidget):
    def __init__(self, document: Document, downloads: DownloadActions) -> None:
        super().__init__()
        self._document, self._downloads = document, downloads
        self.listing = Job(self)
        self._folders: list[str] = []
        self._summary = self._wanted_path = ""
        self.reference = QLineEdit(placeholderText="owner/repo on Hugging Face, or a link")
        self.reference.setAccessibleName("Model to download")
        self._look_up = button("Look u&p…", self._look)
        self.search = QLineEdit(placeholderText="Filter the list", clearButtonEnabled=True)
        self.search.setAccessibleName("Filter the models")
        self.table, self._about = Table("Models", MODEL_COLUMNS, sorted_by=0), selectable(label())
        self._use = button("&Use this model", self._use_chosen, "primary")
        folders = QPushButton("F&olders")
        folders.setMenu(menu := QMenu(folders))
        menu.aboutToShow.connect(partial(self._list_folders, menu))
        layout = column(
            row(label("Download", scale=1, wrap=False), self.reference, self._look_up),
            row(self.search, folders, button("R&efresh", partial(self.refresh, "--refresh"))),
            self.table,
            self._about,
            row(
                self._use,
                STRETCH,
                button("&Quantise…", lambda: downloads.quantise(self.table.chosen)),
                button("&Convert…", downloads.convert),
            ),
            spacing=10,
        )
        layout.setContentsMargins(MARGIN, MARGIN, MARGIN, MARGIN)
        self.setLayout(layout)
        self.reference.returnPressed.connect(self._look)
        self.search.textChanged.connect(self.table.narrow_to)
        self.table.itemActivated.connect(self._use_chosen)
        for signal in (
            self.reference.textChanged,
            self.search.textChanged,
            self.table.currentItemChanged,
            self.listing.changed,
        ):
            signal.connect(self._show_state)
        self.listing.ended.connect(self._listed)
        downloads.arrived.connect(self._show_new)

    def refresh(self, *flags: str) -> None:
        self.listing.abandon()
        folder = download_folder(self._document.settings.search_path)
        self.listing.start(["models", *flags, *([f"--downloaddir={folder}"] if folder else [])])

    def add_folder(self) -> None:
        def add(folder: Path) -> None:
            self.refresh(f"--add={folder}")

        dialogs.pick_file(self, "Add a folder of models", [], str(Path.home()), add)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not (self.listing.active or event.spontaneous()):
            self.refresh()

    def _show_new(self, path: str) -> None:
        self._wanted_path = path
        if self.isVisible():
            self.refresh()

    def _look(self) -> None:
        if typed := typed_in(self.reference):
            self._downloads.look_up(typed)

    def _list_folders(self, menu: QMenu) -> None:
        menu.clear()
        menu.addAction("&Add a folder…", self.add_folder)
        for folder in self._folders:
            text = literal(printable(f"Stop listing {shortened(folder, 80)}"))
            menu.addAction(text, partial(self.refresh, f"--remove={folder}"))

    def _listed(self, outcome: events.Done | events.Failure | None) -> None:
        if isinstance(outcome, events.Failure):
            self._summary = f"{outcome.cause} {outcome.remedy}"
        elif outcome:
            models, self._folders = outcome.report["models"], outcome.report["folders"]
            wanted = self._wanted_path or (self.table.chosen or {}).get("path")
            self.table.fill((model, model_cells(model)) for model in models)
            self.table.narrow_to(self.search.text())
            self.table.choose("path", wanted)
            found = f"{counted(len(models), 'model')}." if models else _EMPTY
            self._summary, self._wanted_path = " ".join([found, *self.listing.notices]), ""
        self._show_state()

    def _show_state(self) -> None:
        model, stage = self.table.chosen, self.listing.stage
        self._look_up.setEnabled(bool(typed_in(self.reference)))
        self._use.setEnabled(bool(model and model["kind"] == TEXT))
        about = (model["problem"] or model["path"]) if model else self._summary
        if self.listing.active and (stage.detail or not about):
            about = f"{stage.text}: {stage.detail}" if stage.detail else "Looking for models…"
        self._about.setText(printable(shortened(about, 400)))

    def _use_chosen(self) -> None:
        if (model := self.table.chosen) and model["kind"] == TEXT:
            self._downloads.use(model["path"], model["projector"])
