"""The docs, read from the program's own copy, so that they need no network."""

import re
from importlib import resources
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QImage, QTextCursor, QTextDocument
from PySide6.QtWidgets import QDialog, QLineEdit, QTextBrowser, QWidget

from launcher.browser import open_in_browser
from launcher.gui.background import Background
from launcher.gui.widgets import MARGIN, SideList, button, column, row

_FIRST_PAGE = "quick-start.md"
# Guides come first, and have no folder.
_FOLDER_ORDER = {"reference": 1, "dev": 2}


def read_manual() -> tuple[dict[str, str], dict[str, bytes]]:
    """Pages by their paths under docs/, and pictures by their names."""
    # A wheel and the executable have them among the assets.
    assets = Path(str(resources.files("assets")))
    folder = assets / "docs" if (assets / "docs").is_dir() else assets.with_name("docs")
    paths = sorted(
        folder.rglob("*.md"),
        key=lambda x: (x.name != _FIRST_PAGE, _FOLDER_ORDER.get(x.parent.name, 0), x),
    )
    pages = {x.relative_to(folder).as_posix(): x.read_text(encoding="utf-8") for x in paths}
    return pages, {x.name: x.read_bytes() for x in folder.glob("images/*.png")}


class _PageView(QTextBrowser):
    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.pictures: dict[str, bytes] = {}

    def loadResource(self, kind: int, name: QUrl | str) -> QImage:
        """Qt would show a picture at its full size, and scroll sideways."""
        picture = QImage.fromData(self.pictures.get(QUrl(name).fileName(), b""))
        room = self.viewport().width() - self.verticalScrollBar().sizeHint().width() - 2 * MARGIN
        if picture.width() <= room:
            return picture
        return picture.scaledToWidth(room, Qt.TransformationMode.SmoothTransformation)


class Manual(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Pannier's manual")
        self._pages: dict[str, str] = {}
        self.search = QLineEdit(placeholderText="Search the manual", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the manual")
        self.contents = SideList("Pages", ["Load checks, recovery and the log file"])
        self.text = _PageView()
        self.text.setAccessibleName("Page")
        self.text.document().setDocumentMargin(MARGIN)
        following = button("&Next match", self._find_next)
        following.setDefault(True)
        layout = column(row(self.search, following), row(self.contents, self.text, spacing=10))
        self.setLayout(layout)
        self.resize(parent.size())
        self.contents.currentRowChanged.connect(self._show_page)
        self.search.textChanged.connect(self._narrow)
        self.text.anchorClicked.connect(self.follow)
        Background(self).run(read_manual, self._take)

    def follow(self, link: QUrl) -> None:
        if link.scheme() in ("http", "https"):
            open_in_browser(link.toString())
            return
        names = [*self._pages]
        target = QUrl(f"/{names[self.contents.currentRow()]}").resolved(link).path().lstrip("/")
        if target in names:
            self.search.clear()
            self.contents.setCurrentRow(names.index(target))
            self._scroll_to(link.fragment())

    def _take(self, manual: tuple[dict[str, str], dict[str, bytes]]) -> None:
        self._pages, self.text.pictures = manual
        titles = (page.partition("\n")[0].removeprefix("# ") for page in self._pages.values())
        self.contents.addItems([*titles])
        self.contents.setCurrentRow(0)

    def _show_page(self, number: int) -> None:
        # Without HTML, as a <tag> in the text would swallow what follows it.
        features = QTextDocument.MarkdownFeature
        self.text.document().setMarkdown(
            [*self._pages.values()][number],
            features.MarkdownDialectGitHub | features.MarkdownNoHTML,
        )
        self.text.moveCursor(QTextCursor.MoveOperation.Start)
        self.text.find(self.search.text().strip())

    def _narrow(self) -> None:
        words = self.search.text().strip().casefold()
        found = [words in " ".join(page.casefold().split()) for page in self._pages.values()]
        for number, is_found in enumerate(found):
            self.contents.setRowHidden(number, not is_found)
        self.text.moveCursor(QTextCursor.MoveOperation.Start)
        if words:
            self._find_next()

    def _find_next(self) -> None:
        if self.text.find(self.search.text().strip()):
            return
        count, current = self.contents.count(), self.contents.currentRow()
        later = ((current + step) % count for step in range(1, count + 1))
        if (
            number := next((x for x in later if not self.contents.isRowHidden(x)), None)
        ) is not None:
            self.contents.setCurrentRow(number)
            self._show_page(number)

    def _scroll_to(self, fragment: str) -> None:
        """Qt gives headings no anchors. These are GitHub's."""
        block = self.text.document().begin()
        while block.isValid():
            anchor = re.sub(r"[^\w -]", "", block.text().lower()).replace(" ", "-")
            if block.blockFormat().headingLevel() and anchor == fragment:
                top = self.text.document().documentLayout().blockBoundingRect(block).top()
                self.text.verticalScrollBar().setValue(round(top))
                return
            block = block.next()
