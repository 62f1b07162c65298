"""Runs `pannier tune` as the window's child, and shows what it says."""

import json

from PySide6.QtCore import QProcess, Qt
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QProgressBar, QWidget

from launcher.gui.widgets import STRETCH, announce, button, column, label, row
from launcher.settings.records import to_record
from launcher.settings.values import Settings
from runtime.bundle import module_command

_STOPPING_MS = 2000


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
        self._process = QProcess(self)
        self._process.setProcessChannelMode(QProcess.ProcessChannelMode.MergedChannels)
        self._process.readyRead.connect(self._read)
        self._process.finished.connect(self._ended)
        self._process.errorOccurred.connect(lambda: self._ended(1))
        self.finished.connect(self._stop)

    def start(self) -> None:
        program, *arguments = module_command("launcher.cli.tune")
        self._process.start(program, arguments)
        self._process.write(json.dumps(to_record(self._settings)).encode() + b"\n")

    def _read(self) -> None:
        while self._process.canReadLine():
            line = bytes(self._process.readLine().data())
            self.lines.appendPlainText(line.decode(errors="replace").rstrip())

    def _ended(self, code: int) -> None:
        self._heading.setText("Tuning failed" if code else "Tuned")
        announce(self, self._heading.text())
        self._busy.hide()
        self._close.setText("Close")

    def _stop(self) -> None:
        self._process.kill()
        self._process.waitForFinished(_STOPPING_MS)
