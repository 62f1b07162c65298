"""What the speech worker needs of a voice, whichever engine runs it."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

_CLOSERS = "\"')]”’»"  # noqa: RUF001
_SENTENCE_PAUSE_S = 0.25
_CLAUSE_PAUSE_S = 0.1
_WORD_PAUSE_S = 0.02


class Voice(Protocol):
    sample_rate: int
    # At least one name. `speak` takes an index into these.
    speakers: tuple[str, ...]

    def speak(
        self,
        sentence: str,
        speaker: int,
        speed: float,
        language: str,
        is_wanted: Callable[[], bool],
    ) -> Iterator[Samples]:
        """Mono samples from -1 to 1, in pieces as they are ready, and then a pause.

        `speed` is from 0.25 to 4. It stops soon after `is_wanted` turns false. A sentence in
        an alphabet that it cannot read gives nothing.
        """
        ...


def pause_after(sentence: str, sample_rate: int, speed: float) -> Samples:
    """Silence that suits the last mark, since a long sentence comes in parts."""
    last = sentence.rstrip().rstrip(_CLOSERS)[-1:]
    if last.isalnum():
        pause_s = _WORD_PAUSE_S
    else:
        pause_s = _CLAUSE_PAUSE_S if last in (",", ";", ":", "—") else _SENTENCE_PAUSE_S
    return np.zeros(round(pause_s * sample_rate / speed), np.float32)
