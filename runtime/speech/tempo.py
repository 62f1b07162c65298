"""Changes the speed of speech and keeps its pitch, by waveform-similarity overlap-add."""

from collections.abc import Iterable, Iterator

import numpy as np

from runtime.speech.voice import Samples

# Windows are two hops long, which holds two periods of the lowest voice.
_HOP_S = 0.015
_SEARCH_S = 0.008


def at_speed(pieces: Iterable[Samples], sample_rate: int, speed: float) -> Iterator[Samples]:
    if speed == 1:
        yield from pieces
        return
    stretcher = _Stretcher(sample_rate, speed)
    for piece in pieces:
        if len(ready := stretcher.add(piece)):
            yield ready
    if len(rest := stretcher.finish()):
        yield rest


class _Stretcher:
    def __init__(self, sample_rate: int, speed: float) -> None:
        self._hop = round(_HOP_S * sample_rate)
        self._search = round(_SEARCH_S * sample_rate)
        self._step = self._hop * speed
        self._fade_in = np.sin(np.linspace(0, np.pi / 2, self._hop, dtype=np.float32)) ** 2
        self._input: Samples = np.zeros(0, np.float32)
        # Where in the input the next hop is due.
        self._position = 0.0
        # What followed the last hop in the input.
        self._sequel: Samples | None = None

    def add(self, piece: Samples) -> Samples:
        self._input = np.concatenate([self._input, piece])
        hop, hops = self._hop, [np.zeros(0, np.float32)]
        while (due := int(self._position)) + self._search + 2 * hop <= len(self._input):
            start, sequel = due, self._input[due : due + hop]
            if self._sequel is not None:
                first, sequel = max(0, due - self._search), self._sequel
                candidates = self._input[first : due + self._search + hop]
                start = first + int(np.argmax(np.correlate(candidates, sequel)))
            hops.append(sequel + (self._input[start : start + hop] - sequel) * self._fade_in)
            self._sequel = self._input[start + hop : start + 2 * hop]
            self._position += self._step
        used = min(max(0, int(self._position) - self._search), len(self._input))
        self._input = self._input[used:]
        self._position -= used
        return np.concatenate(hops)

    def finish(self) -> Samples:
        return self.add(np.zeros(self._search + 2 * self._hop - 1, np.float32))
