"""A repository's quantisations, before any is downloaded."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QWidget

from launcher.gui.forms.table import Record, Table
from launcher.gui.widgets import STRETCH, button, column, label, row
from launcher.library.offer_view import OFFER_COLUMNS, offer_cells
from launcher.texts import printable, shortened
from launcher.units import size_text


class OffersDialog(QDialog):
    def __init__(
        self, parent: QWidget, title: str, report: Record, take: Callable[[Record, bool], object]
    ) -> None:
        """`take` is given an offer, and whether the projector is wanted too."""
        super().__init__(parent.window())
        self.setWindowTitle("Download")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._report, self._take = report, take
        self.table, self._about = Table("Quantisations", OFFER_COLUMNS, sorted_by=1), label()
        self.table.fill((offer, self._cells(offer)) for offer in report["offers"])
        self._projector = QCheckBox()
        self._projector.setChecked(True)
        self._download = button("Download", self._accept, "primary")
        self._download.setDefault(True)
        licence = printable(shortened(report["licence"], 60)) or "not stated"
        layout = column(
            label(printable(shortened(title, 120)), scale=1.15),
            label(f"Licence: {licence}. Larger files answer better, and more slowly.", "muted"),
            self.table,
            self._about,
            row(self._projector, STRETCH, self._download, button("Cancel", self.reject)),
            spacing=12,
        )
        layout.setContentsMargins(20, 18, 20, 16)
        self.setLayout(layout)
        self.resize(self.fontMetrics().averageCharWidth() * 104, self.fontMetrics().height() * 28)
        self.table.currentItemChanged.connect(self._refresh)
        self.table.itemDoubleClicked.connect(self._accept)
        self.table.choose(
            "quantisation", report["recommended"] or report["offers"][0]["quantisation"]
        )

    def _cells(self, offer: Record) -> list[str]:
        name, *others = offer_cells(offer)
        return [name + ("  (recommended)" if name == self._report["recommended"] else ""), *others]

    def _refresh(self) -> None:
        if offer := self.table.chosen:
            is_best = offer["quantisation"] == self._report["recommended"]
            about = offer["problem"] or (f"This is {self._report['reason']}." if is_best else "")
            self._about.setText(printable(shortened(about, 400)))
            size = offer["projector_bytes"]
            counted = ", counted above" * offer["counts_projector"]
            self._projector.setText(
                f"Also download the vision projector, for images ({size_text(size)}{counted})"
            )
            self._projector.setVisible(bool(size))
            self._download.setText(f"Download {size_text(offer['size_bytes'])}")

    def _accept(self) -> None:
        if offer := self.table.chosen:
            self.accept()
            self._take(offer, self._projector.isChecked())
