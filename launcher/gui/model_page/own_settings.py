"""Which settings are this model's own, with the way back to automatic."""

from PySide6.QtWidgets import QWidget

from launcher.gui.state.document import Document
from launcher.gui.state.model_settings import PER_MODEL, models_own
from launcher.gui.widgets import button, flush, label, row
from launcher.gui.wording import labels_of
from launcher.settings.options import BY_KEY, MODEL_OPTIONS
from launcher.texts import shortened

# Its files are part of the model, and no automatic choice would bring them back.
_AUTOMATIC = [option for option in PER_MODEL if option not in MODEL_OPTIONS]


class OwnSettings(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._text = label(role="muted")
        self._bring = button("Use them here too", document.bring_along)
        self._reset = button("All automatic", lambda: document.unset(*_AUTOMATIC))
        layout = row(self._bring, self._reset)
        layout.insertWidget(0, self._text, 1)
        self.setLayout(flush(layout))

    def refresh(self) -> None:
        document = self._document
        own = [key for key in models_own(document.settings) if BY_KEY[key] in _AUTOMATIC]
        aside = [] if own else [*document.set_aside]
        is_kept = document.remembered.remembers and not document.workspace.file
        self.setVisible(bool(own or aside))
        self._reset.setVisible(bool(own))
        self._bring.setVisible(bool(aside))
        if aside:
            beginning = (
                "This model is set up automatically. These settings stay with the previous model"
            )
        else:
            beginning = "Remembered for this model" if is_kept else "Set for this model"
        self._text.setText(f"{beginning}: {shortened(labels_of(own or aside), 150)}.")
