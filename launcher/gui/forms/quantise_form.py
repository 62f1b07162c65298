"""The fields of `pannier quantize`, with the size that they would give."""

from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from launcher import events
from launcher.gui import dialogs
from launcher.gui.forms.form import Form, typed_in
from launcher.gui.state.job import Job
from launcher.models.names import without_quantisation
from launcher.quantising.report import preview_text
from launcher.quantising.types import FILE_TYPES

_FIT = "--fit"
_USUAL = {
    "Q4_K_M": "Q4_K_M: the usual choice",
    "Q5_K_M": "Q5_K_M: better, and a sixth larger",
    "Q8_0": "Q8_0: nearly as good as the original",
    _FIT: "The largest mix that fits the GPUs",
}
_REST_MS = 400


class QuantiseForm(Form):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(
            parent,
            "Quantise a model",
            "Writes a smaller copy. A model in 16 bits gives the best result.",
            "Quantise",
        )
        anything = [dialogs.ALL_FILES]
        self.source = self.add_text("Model", "A GGUF file", [dialogs.MODELS, *anything])
        self.kind = self.add_choice(
            "Type", {**_USUAL, **{x: x for x in FILE_TYPES if x not in _USUAL}}
        )
        self.target = self.add_text("Save as", "")
        self._for_fit = {
            "--gpus": self.add_text(
                "Free VRAM of each GPU", "Such as 24G,10G. Empty means this machine's"
            ),
            "--contextsize": self.add_text("Context size", "4096"),
        }
        self._optional = {
            "--tensor-type-file": self.add_text("Recipe", "Optional: lines of name=type", anything),
            "--imatrix": self.add_text("Importance matrix", "Optional", anything),
            "--calibration": self.add_text(
                "Calibration text", "Optional: makes an importance matrix", anything
            ),
            "--text": self.add_text(
                "Test text", "Optional: measures the loss of quality", anything
            ),
        }
        self._preview = Job(self)
        self._preview.ended.connect(self._previewed)
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._rest.timeout.connect(self._ask_for_preview)
        self.kind.currentIndexChanged.connect(self._edited)
        for field in (self.source, *self._for_fit.values(), *self._optional.values()):
            field.textChanged.connect(self._edited)
        self.folder_instead: Path | None = None
        self.gpus_instead = ""
        self._edited()

    def words(self) -> list[str]:
        kind = self.kind.currentData()
        fields = self._optional | (self._for_fit if kind == _FIT else {})
        values = {flag: typed_in(field) for flag, field in fields.items()}
        if kind == _FIT:
            values["--gpus"] = values["--gpus"] or self.gpus_instead
        flags = (f"{flag}={value}" for flag, value in values.items() if value)
        # A bare name goes beside the suggested file, and not wherever the window was started.
        suggested = Path(self.target.placeholderText())
        target = suggested.parent / Path(typed_in(self.target) or suggested.name).expanduser()
        return ["quantize", typed_in(self.source), str(target), kind, *flags]

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._rest.start()

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        self._rest.stop()
        self._preview.abandon()

    def _edited(self) -> None:
        kind, source = self.kind.currentData(), Path(typed_in(self.source))
        for field in self._for_fit.values():
            self.fields.setRowVisible(field, kind == _FIT)
        name = f"{without_quantisation(source.name) or 'model'}-{kind.lstrip('-')}.gguf"
        self.target.setPlaceholderText(str((self.folder_instead or source.parent) / name))
        self.start.setEnabled(False)
        self._preview.abandon()
        self.tell("Working out the size…" if source.name else "")
        if self.isVisible():
            self._rest.start()

    def _ask_for_preview(self) -> None:
        if typed_in(self.source) and not self.start.isEnabled() and not self._preview.active:
            self._preview.start([*self.words(), "--dry-run"])

    def _previewed(self, outcome: events.Done | events.Failure | None) -> None:
        if isinstance(outcome, events.Failure):
            self.explain(outcome)
        elif outcome:
            self.tell("\n".join([preview_text(outcome.report), *self._preview.notices]))
            self.start.setEnabled(True)
        self.adjustSize()
