"""The Whisper model and the voice that the word recommended stands for."""

from dataclasses import dataclass

from runtime.roles import SPEECH, TRANSCRIPTION, Role

RECOMMENDED = "recommended"


@dataclass(frozen=True)
class SpeechChoice:
    # For pannier pull.
    key: str
    role: Role
    name: str
    about: str
    reference: str
    download_mb: int
    licence: str

    @property
    def download_bytes(self) -> int:
        return self.download_mb * 10**6


SPEECH_CHOICES = (
    SpeechChoice(
        "whisper",
        TRANSCRIPTION,
        "Whisper base",
        "Speech to text in 99 languages, and quick on any CPU.",
        "https://hf.co/openai/whisper-base",
        293,
        "Apache 2.0",
    ),
    SpeechChoice(
        "voice",
        SPEECH,
        "Piper's LJSpeech voice",
        "Text to speech in American English, with a woman's voice.",
        "https://hf.co/rhasspy/piper-voices/resolve/main/"
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        64,
        "public domain recordings",
    ),
)


def choice_meant(typed: str, option_key: str) -> SpeechChoice | None:
    """If the word is what was typed for that option."""
    choices = SPEECH_CHOICES if typed.strip().lower() == RECOMMENDED else ()
    return next((x for x in choices if x.role.option_key == option_key), None)
