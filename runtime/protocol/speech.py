"""What is asked of the engines for speech, and what they answer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

# "pcm" is OpenAI's, at 24 kHz. "samples" is the same 16 bits at the voice's own rate.
AudioFormat = Literal["wav", "mp3", "opus", "aac", "flac", "pcm", "samples"]


@dataclass(frozen=True)
class Transcribe:
    """Answered by a Segment for each stretch of speech, and then Transcribed."""

    # A file's contents. Only a command gives a path, never a client.
    audio: bytes | Path = field(repr=False)
    # A code or an English name. Empty, it is detected.
    language: str = ""
    prompt: str = ""
    temperature: float = 0.0
    into_english: bool = False


@dataclass(frozen=True)
class Segment:
    request_id: int
    start_s: float
    end_s: float
    # It begins with a space, in languages that have them.
    text: str
    tokens: tuple[int, ...]
    mean_logprob: float
    no_speech_probability: float


@dataclass(frozen=True)
class Transcribed:
    request_id: int
    # Its name in English. Empty if none was given, and nobody spoke.
    language: str
    duration_s: float


@dataclass(frozen=True)
class Speak:
    """Answered by Sounds, which make one file together, and then Spoken."""

    text: str
    audio_format: AudioFormat
    speaker: str = ""
    speed: float = 1.0
    language: str = ""


@dataclass(frozen=True)
class Sound:
    request_id: int
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Spoken:
    request_id: int
