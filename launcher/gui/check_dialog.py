"""Runs `pannier check` as the window's child, and shows its report."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QProgressBar, QWidget

from launcher import events
from launcher.checking import report
from launcher.gui.state.job import Job
from launcher.gui.widgets import STRETCH, announce, button, column, copy_button, label, row
from launcher.texts import printable

_STEPS = 100
_PURPOSE = (
    "The check runs a small model on each device, and fills one GPU's VRAM for a moment. "
    "That takes up to two minutes, and downloads nothing. Close games and other GPU programs first."
)


class CheckDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent.window())
        self.setWindowTitle("Check this machine")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._heading = label("Check that this machine runs models as planned", scale=1.15)
        self._note = label(_PURPOSE)
        self._progress = QProgressBar(textVisible=False)
        self._progress.setAccessibleName("Progress")
        self.lines = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.lines.setAccessibleName("Report")
        self._report_text = ""
        self._start = button("&Start", self._begin, "primary")
        self._copy = copy_button("Copy &report", lambda: self._report_text)
        self._close = button("Cancel", self.reject)
        buttons = row(STRETCH, self._start, self._copy, self._close)
        layout = column(self._heading, self._note, self._progress, self.lines, buttons, spacing=12)
        layout.setContentsMargins(20, 18, 20, 16)
        self.setLayout(layout)
        for widget in (self._progress, self.lines, self._copy):
            widget.hide()
        self._start.setDefault(True)
        width = self.fontMetrics().averageCharWidth() * 96
        self.resize(width, layout.totalHeightForWidth(width))
        self._job = Job(self)
        self._job.changed.connect(self._show_stage)
        self._job.ended.connect(self._show_outcome)

    def reject(self) -> None:
        """The child is first given time to delete its model."""
        if self._job.active:
            self._job.cancel()
        else:
            super().reject()

    def _begin(self) -> None:
        self._close.setFocus()
        self._start.hide()
        self._progress.show()
        self._job.start(["check"])

    def _show_stage(self) -> None:
        stage = self._job.stage
        self._heading.setText(f"{printable(stage.text)}…")
        self._progress.setRange(0, _STEPS if stage.fraction >= 0 else 0)
        self._progress.setValue(round(stage.fraction * _STEPS))

    def _show_outcome(self, outcome: events.Done | events.Failure | None) -> None:
        if not outcome:
            super().reject()
            return
        if isinstance(outcome, events.Done):
            heading = "All checks passed" if outcome.report["passed"] else "Some checks failed"
            self._report_text = "\n".join(map(printable, report.lines(outcome.report)))
            self._note.setText("The report holds no user names or paths, so it can be shared.")
            self.lines.setPlainText("\n\n".join(map(_paragraph, outcome.report["checks"])))
            self._copy.show()
        else:
            heading = "The checks could not be run"
            self._note.hide()
            self.lines.setPlainText(printable(f"{outcome.cause} {outcome.remedy}"))
        self._heading.setText(heading)
        announce(self, heading)
        self._progress.hide()
        self.lines.show()
        self._close.setText("Close")
        room = self.screen().availableSize().height() * 4 // 5
        self.resize(self.width(), min(self.fontMetrics().height() * 32, room))


def _paragraph(check: dict[str, object]) -> str:
    outcome = "Passed" if check["passed"] else "FAILED"
    return f"{outcome}: {check['name']}, {check['device']}\n{printable(str(check['detail']))}"
