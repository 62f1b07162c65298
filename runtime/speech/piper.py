"""A Piper voice: an `.onnx` model and its `.onnx.json`."""

import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from runtime.errors import EngineError, UsageError
from runtime.speech.english.phrases import Phonemiser
from runtime.speech.english.reading import read_aloud
from runtime.speech.piper_config import END, PAD, START, read_piper_config
from runtime.speech.sentences import cut_position
from runtime.speech.tempo import at_speed
from runtime.speech.vits import Vits
from runtime.speech.voice import Samples, pause_after

# The model's memory grows with the square of this, and spoken numbers are longer than written ones.
_MOST_PHONEMES = 400
# The model slurs if slower, and cannot go much faster, as it gives each phoneme a whole frame.
_SLOWEST, _FASTEST = 0.8, 1.2


class PiperVoice:
    def __init__(self, model: Path, config: Path, threads: int) -> None:
        try:
            self._config = read_piper_config(config)
        except UsageError as error:
            raise EngineError(error.cause, error.remedy) from error
        self.sample_rate = self._config.sample_rate
        self.speakers = self._config.speakers
        self._phonemiser = Phonemiser(self._config.accent) if self._config.accent else None
        self._model = Vits(model, threads)
        # Settings of another model fail now, and not at the first request.
        every_id = sorted({each for ids in self._config.phoneme_ids.values() for each in ids})
        trial = [*self._ids(""), every_id[0], every_id[-1]]
        next(self._model.samples(trial, self._config.speaker_ids[-1], (0, 1, 0), lambda: True))

    def speak(
        self,
        sentence: str,
        speaker: int,
        speed: float,
        language: str,
        is_wanted: Callable[[], bool],
    ) -> Iterator[Samples]:
        """A Piper voice has one language, so `language` changes nothing."""
        model_speed = min(max(speed, _SLOWEST), _FASTEST)
        # By its letters alone, or the numbers in a Russian sentence would be read, in English.
        letters = "".join(sorted({*filter(str.isalpha, sentence)}))
        if letters and not any(map(str.isalpha, self._phonemes(letters))):
            return
        pieces = self._samples(self._phonemes(sentence), speaker, model_speed, is_wanted)
        for piece in at_speed(pieces, self.sample_rate, speed / model_speed):
            yield np.clip(piece, -1, 1)
        if is_wanted():
            yield pause_after(sentence, self.sample_rate, speed)

    def _phonemes(self, sentence: str) -> str:
        if self._phonemiser:
            return self._phonemiser.phonemes(sentence)
        if self._config.language.lower().startswith("en"):
            sentence = read_aloud(sentence)
        return sentence.casefold()

    def _samples(
        self, phonemes: str, speaker: int, speed: float, is_wanted: Callable[[], bool]
    ) -> Iterator[Samples]:
        config = self._config
        scales = (config.noise_scale, config.length_scale / speed, config.noise_width)
        start = 0
        while start < len(phonemes) and is_wanted():
            end = cut_position(phonemes, start, _MOST_PHONEMES)
            ids, start = self._ids(phonemes[start:end].strip()), end
            if len(ids) > len(self._ids("")):
                yield from self._model.samples(ids, config.speaker_ids[speaker], scales, is_wanted)

    def _ids(self, phonemes: str) -> list[int]:
        known = self._config.phoneme_ids
        symbols = [
            symbol
            for character in unicodedata.normalize("NFC", phonemes)
            for part in (character if character in known else _decomposed(character))
            for symbol in self._config.phoneme_map.get(part, (part,))
            if symbol in known and symbol not in (PAD, START, END)
        ]
        padded = (each for symbol in (START, *symbols) for each in (*known[symbol], *known[PAD]))
        return [*padded, *known[END]]


def _decomposed(character: str) -> str:
    return unicodedata.normalize("NFD", character)
