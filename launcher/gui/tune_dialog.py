"""Runs `pannier tune` as the window's child, and shows what it says."""

import json

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QProgressBar, QWidget

from launcher import events
from launcher.gui.state.job import Job
from launcher.gui.widgets import STRETCH, announce, button, column, label, row
from launcher.gui.wording import failure_lines, with_labels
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
        self._note = label(
            "Tuning changes neither the quality of replies nor anything that you have set."
        )
        layout = column(
            self._heading, self._note, self._busy, self.lines, row(STRETCH, self._close), spacing=12
        )
        layout.setContentsMargins(20, 18, 20, 16)
        self.setLayout(layout)
        self.resize(self.fontMetrics().averageCharWidth() * 96, self.fontMetrics().height() * 24)
        self._busy.setAccessibleName("Progress")
        self._job = Job(self)
        self._job.said.connect(lambda line: self.lines.appendPlainText(with_labels(line)))
        self._job.ended.connect(self._ended)
        self.finished.connect(self._job.abandon)

    def start(self) -> None:
        self._job.start(["tune", json.dumps(to_record(self._settings))])

    def _ended(self, outcome: events.Done | events.Failure | None) -> None:
        if isinstance(outcome, events.Failure):
            self._note.setText("\n".join(failure_lines(outcome)))
        self._heading.setText("Tuned" if isinstance(outcome, events.Done) else "Tuning failed")
        announce(self, self._heading.text())
        self._busy.hide()
        self._close.setText("Close")
