"""Tells by loudness alone that nobody speaks. Whisper invents words for silence and hum."""

import numpy as np
from numpy.typing import NDArray

from runtime.audio.decoding import SAMPLE_RATE

_FRAME_SAMPLES = SAMPLE_RATE * 30 // 1000
# The shortest word lasts longer than this many frames, and a click does not.
_LEAST_FRAMES = 4
# 66 dB below full scale: some 16 steps of a 16-bit recording.
_QUIETEST_SPEECH = 5e-4
# Syllables rise at least this far above the background. Steady noise varies by a tenth.
_LEAST_RISE = 1.4


def is_silent(samples: NDArray[np.float32]) -> bool:
    frames = samples[: len(samples) - len(samples) % _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    if len(frames) < _LEAST_FRAMES:
        return True
    loudness = np.sort(frames.std(axis=1))
    background = loudness[len(loudness) // 10]
    return bool(loudness[-_LEAST_FRAMES] < max(_QUIETEST_SPEECH, _LEAST_RISE * background))
