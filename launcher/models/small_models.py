"""Reads the model of any role but text, and checks that it suits that role."""

from pathlib import Path

from launcher.models.encoders import check_encoder
from launcher.models.layout import ModelLayout
from launcher.models.reading import read_layout
from launcher.models.voices import read_voice
from launcher.models.whisper import read_whisper
from runtime.roles import SPEECH, TRANSCRIPTION, Role

_READERS = {TRANSCRIPTION: read_whisper, SPEECH: read_voice}


def read_small_model(path: Path, role: Role) -> ModelLayout:
    if role in _READERS:
        return _READERS[role](path)
    check_encoder(model := read_layout(path), role)
    return model
