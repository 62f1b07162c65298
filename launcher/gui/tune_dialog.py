"""Runs `pannier tune` as the window's child, and shows what it says."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QProgressBar, QWidget

from launcher.gui.state.child_process import ChildProcess
from launcher.gui.widgets import STRETCH, announce, button, column, label, row
from launcher.settings.records import to_record
from launcher.settings.values import Settings


class TuneDialog(QDialog):
    def __init__(self, parent: QWidget, settings: Settings) -> None:
        super().__init__(parent.window())
        self.setWindowTitle("Tune")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._settings = settings
        self._heading = label("Measuring what is fastest on this machine", scale=1.15)
        self._busy = QProgressBar(minimum=0, maximum=0, textVisible=False)
        self.lines = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.lines.setAccessibleName("Measurements")
        self._close = button("Cancel", self.reject)
        promise = label("It changes neither the quality of replies nor anything that you have set.")
        layout = column(
            self._heading, promise, self._busy, self.lines, row(STRETCH, self._close), spacing=12
        )
        layout.setContentsMargins(20, 18, 20, 16)
        self.setLayout(layout)
        self.resize(self.fontMetrics().averageCharWidth() * 96, self.fontMetrics().height() * 24)
        self._child = ChildProcess(self, "launcher.cli.tune")
        self._child.logged.connect(self.lines.appendPlainText)
        self._child.ended.connect(lambda code, crashed: self._ended(failed=bool(code or crashed)))
        self._child.failed_to_start.connect(lambda: self._ended(failed=True))
        self.finished.connect(self._child.kill)

    def start(self) -> None:
        self._child.start(to_record(self._settings))

    def _ended(self, failed: bool) -> None:
        self._heading.setText("Tuning failed" if failed else "Tuned")
        announce(self, self._heading.text())
        self._busy.hide()
        self._close.setText("Close")
