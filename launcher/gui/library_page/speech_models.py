"""The recommended Whisper model and voice, each one click away."""

from functools import partial

from PySide6.QtWidgets import QWidget

from launcher.gui.download_actions import DownloadActions
from launcher.gui.widgets import STRETCH, Card, button, column, flush, label, row
from launcher.models.recommended_speech import SPEECH_CHOICES, SpeechChoice
from launcher.units import size_text


class SpeechModels(QWidget):
    def __init__(self, downloads: DownloadActions) -> None:
        super().__init__()
        self._downloads = downloads
        note = label(
            "These run beside your text model. The chat page then offers Dictate, Read aloud and "
            "Hands-free. To use files of your own, see Speech in Settings.",
            "muted",
        )
        self.setLayout(flush(column(note, *map(self._card, SPEECH_CHOICES), STRETCH)))

    def _card(self, choice: SpeechChoice) -> Card:
        facts = f"A download of {size_text(choice.download_bytes)}. Licence: {choice.licence}."
        get = partial(self._downloads.get_speech_model, choice)
        texts = column(label(choice.name, scale=1), label(choice.about), label(facts, "muted"))
        layout = row(texts, button(f"Get the {choice.role.title}", get))
        layout.setStretch(0, 1)
        return Card().fill(layout)
