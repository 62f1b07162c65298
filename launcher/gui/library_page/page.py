"""The models on this machine, and the ways to get more."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit, QListWidgetItem, QWidget

from launcher.gui.download_actions import DownloadActions
from launcher.gui.forms.form import typed_in
from launcher.gui.library_page.local_models import LocalModels
from launcher.gui.library_page.results import Results
from launcher.gui.library_page.speech_models import SpeechModels
from launcher.gui.state.document import Document
from launcher.gui.state.server_process import ServerProcess
from launcher.gui.widgets import MARGIN, SideList, button, column, row
from launcher.library.catalogue import PURPOSES
from launcher.settings.paths import is_reference

_LOCAL, _FOUND, _CATALOGUE = "On this computer", "Search results", "Catalogue"
_SPEECH = "Speech"
_RESULTS = 20


class LibraryPage(QWidget):
    def __init__(
        self, document: Document, downloads: DownloadActions, server: ServerProcess
    ) -> None:
        super().__init__()
        self._downloads = downloads
        self.query = QLineEdit(
            placeholderText="Search Hugging Face (“qwen coder”), or paste owner/repo or a link",
            clearButtonEnabled=True,
        )
        self.query.setAccessibleName("Search for a model")
        self._search = button("Search", self._submit)
        self._search.setEnabled(False)
        self.local = LocalModels(document, downloads, server)
        self.found = Results("Search results", downloads, self.local)
        self.catalogue = Results("Catalogue", downloads, self.local)
        self.speech = SpeechModels(downloads)
        self.sections = SideList("Sections of the library", [_LOCAL])
        for text in (
            _LOCAL,
            _FOUND,
            _CATALOGUE,
            *(f"    {x.capitalize()}" for x in PURPOSES),
            _SPEECH,
        ):
            QListWidgetItem(text, self.sections)
        self._found_item = self.sections.findItems(_FOUND, Qt.MatchFlag.MatchExactly)[0]
        self._found_item.setHidden(True)
        views = row(self.sections, self.local, self.found, self.catalogue, self.speech, spacing=10)
        layout = column(row(self.query, self._search), views, spacing=10)
        layout.setContentsMargins(MARGIN, MARGIN, MARGIN, MARGIN)
        self.setLayout(layout)
        self.query.returnPressed.connect(self._submit)
        self.query.textChanged.connect(lambda: self._search.setEnabled(bool(typed_in(self.query))))
        self.sections.currentTextChanged.connect(self._show_section)
        self.sections.setCurrentRow(0)
        downloads.logged_in.connect(self._search_again)

    def search(self, words: str) -> None:
        self.query.setText(words)
        self._found_item.setHidden(False)
        self.sections.setCurrentItem(self._found_item)
        self._look_for(words)

    def _search_again(self) -> None:
        if self.found.words:
            self._look_for(self.found.words)

    def _look_for(self, words: str) -> None:
        # A word that begins with a dash would be taken for a flag.
        plain = [word.lstrip("-") for word in words.split()]
        self.found.start([*plain, f"--limit={_RESULTS}"], words)

    def show_local(self) -> None:
        self.sections.setCurrentRow(0)

    def show_catalogue(self) -> None:
        self.sections.setCurrentItem(
            self.sections.findItems(_CATALOGUE, Qt.MatchFlag.MatchExactly)[0]
        )

    def abandon(self) -> None:
        for job in (self.local.listing, self.local.deleting, self.found.job, self.catalogue.job):
            job.abandon()

    def _submit(self) -> None:
        typed = typed_in(self.query)
        if is_reference(typed) or (
            "/" in typed.strip("/") and " " not in typed and typed[0] != "-"
        ):
            self._downloads.look_up(typed)
        elif typed:
            self.search(typed)

    def _show_section(self, text: str) -> None:
        is_catalogue = text not in (_LOCAL, _FOUND, _SPEECH)
        was_hidden = self.catalogue.isHidden()
        self.local.setVisible(text == _LOCAL)
        self.found.setVisible(text == _FOUND)
        self.speech.setVisible(text == _SPEECH)
        self.catalogue.setVisible(is_catalogue)
        if is_catalogue:
            self.catalogue.narrow_to(None if text == _CATALOGUE else text.strip().lower())
            if was_hidden and not self.catalogue.job.active:
                # The free memory may have changed.
                self.catalogue.start([], "")
