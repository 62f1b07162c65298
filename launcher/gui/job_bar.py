"""A job's progress, and its Cancel."""

from PySide6.QtWidgets import QProgressBar, QWidget

from launcher.gui.state.job import Job
from launcher.gui.widgets import MARGIN, button, label, row
from launcher.texts import printable, shortened

_STEPS = 1000


class JobBar(QWidget):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job
        self._text, self.progress = label(), QProgressBar(textVisible=False)
        self.progress.setAccessibleName("Progress")
        self.progress.setFixedWidth(220)
        self._cancel = button("Cancel", job.cancel)
        layout = row(self.progress, self._cancel)
        layout.insertWidget(0, self._text, 1)
        layout.setContentsMargins(MARGIN + 4, 6, MARGIN, 0)
        self.setLayout(layout)
        job.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        stage = self._job.stage
        self.setVisible(self._job.active)
        text = f"{shortened(stage.text, 90)}: {stage.detail}" if stage.detail else f"{stage.text}…"
        self._text.setText(printable(shortened(text, 160)))
        self.progress.setRange(0, _STEPS if stage.fraction >= 0 else 0)
        self.progress.setValue(round(stage.fraction * _STEPS))
        self._cancel.setEnabled(not self._job.is_cancelled)
