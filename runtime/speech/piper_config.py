"""Reads a Piper voice's `.onnx.json`, and judges whether Pannier can speak with it."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from runtime.errors import UsageError

Accent = Literal["us", "gb"]

PAD, START, END = "_", "^", "$"
# A voice with 900 speakers has 20 kB.
_MAX_BYTES = 4 << 20
_AMERICAN_VOICES = ("en-us", "en-us-nyc")
_GET_IT_AGAIN = "Download the voice's .onnx.json again, and keep it beside the .onnx file."
_USE_ENGLISH = "Use an English voice, such as en_US-ljspeech-medium of rhasspy/piper-voices."


@dataclass(frozen=True)
class PiperConfig:
    sample_rate: int
    speakers: tuple[str, ...]
    # The model's number for each of `speakers`.
    speaker_ids: tuple[int, ...]
    # Such as en_US.
    language: str
    # Whose phonemes it was trained on, which need not be the speaker's accent: the American
    # ljspeech has British ones. None if it reads letters.
    accent: Accent | None
    phoneme_ids: Mapping[str, tuple[int, ...]]
    phoneme_map: Mapping[str, tuple[str, ...]]
    noise_scale: float
    length_scale: float
    noise_width: float


def read_piper_config(path: Path) -> PiperConfig:
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_BYTES)
    except OSError as error:
        raise UsageError(
            f"The voice's settings, {path}, cannot be read: {error.strerror}.", _GET_IT_AGAIN
        ) from error
    try:
        return _parse(json.loads(text), path)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        detail = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise UsageError(
            f"{path.name} is not a Piper voice's settings: {detail}.", _GET_IT_AGAIN
        ) from error


def _parse(fields: dict[str, Any], path: Path) -> PiperConfig:
    if not isinstance(fields, dict):
        raise TypeError("it is not a JSON object")
    phoneme_ids = {key: tuple(map(int, ids)) for key, ids in fields["phoneme_id_map"].items()}
    for mark in (PAD, START, END):
        if mark not in phoneme_ids:
            raise ValueError(f"its phoneme_id_map lacks {mark}")
    sample_rate = int(fields["audio"]["sample_rate"])
    if not 8000 <= sample_rate <= 96000:
        raise ValueError(f"its sample rate is {sample_rate}")
    phonemiser = str((fields.get("espeak") or {}).get("voice", "")).lower()
    language = str((fields.get("language") or {}).get("code") or phonemiser)
    speakers = _speakers(fields, path)
    inference = fields.get("inference") or {}
    return PiperConfig(
        sample_rate=sample_rate,
        speakers=tuple(speakers),
        speaker_ids=tuple(speakers.values()),
        language=language,
        accent=_accent(fields, phonemiser, language, path),
        phoneme_ids=phoneme_ids,
        phoneme_map={
            key: tuple(map(str, to)) for key, to in (fields.get("phoneme_map") or {}).items()
        },
        noise_scale=_scale(inference, "noise_scale", 0.667),
        length_scale=_scale(inference, "length_scale", 1.0) or 1.0,
        noise_width=_scale(inference, "noise_w", 0.8),
    )


def _scale(inference: Mapping[str, Any], key: str, default: float) -> float:
    value = float(inference.get(key, default))
    if not (math.isfinite(value) and 0 <= value <= 5):
        raise ValueError(f"its {key} is {value}")
    return value


def _speakers(fields: Mapping[str, Any], path: Path) -> dict[str, int]:
    count = int(fields.get("num_speakers", 1))
    if count > 100_000:
        raise ValueError(f"it has {count} speakers")
    if count <= 1:
        return {str(fields.get("dataset") or path.name.partition(".")[0] or "default"): 0}
    names = {int(number): name for name, number in (fields.get("speaker_id_map") or {}).items()}
    named = {names[number]: number for number in range(count) if number in names}
    return named or {str(number): number for number in range(count)}


def _accent(fields: Mapping[str, Any], phonemiser: str, language: str, path: Path) -> Accent | None:
    # Some training scripts wrote the enum's name, PhonemeType.ESPEAK.
    kind = str(fields.get("phoneme_type", "espeak")).lower().rpartition(".")[2]
    name = path.name.removesuffix(".json")
    if kind == "text":
        return None
    if kind != "espeak":
        raise UsageError(
            f"{name} takes phonemes of the type {kind}, which Pannier cannot make.", _USE_ENGLISH
        )
    if phonemiser.partition("-")[0] != "en":
        spoken = (fields.get("language") or {}).get("name_english") or language or "no language"
        raise UsageError(
            f"{name} is a voice for {spoken}, and Pannier can pronounce only English for Piper.",
            _USE_ENGLISH,
        )
    return "us" if phonemiser in _AMERICAN_VOICES else "gb"
