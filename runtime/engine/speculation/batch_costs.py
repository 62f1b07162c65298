"""Decides how many draft tokens go into a batch, by what batches cost on this machine."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import TypeVar

KeyT = TypeVar("KeyT", bound=Hashable)

# Of a lone token's time, for each further token of a size that has not been timed yet. It is
# hopeful, so that sizes get tried.
_UNTRIED_SHARE = 0.12
_LEARNING_RATE = 0.25
# Timings are noisy, and verifying takes a little time of its own.
_LEAST_GAIN = 1.05


class BatchCosts:
    """Seconds by batch size. They are kept as ratios, since all grow with the context."""

    def __init__(self) -> None:
        self._ratios = {1: 1.0}
        self.lone_s = 0.0

    def ratio(self, size: int) -> float:
        if size in self._ratios:
            return self._ratios[size]
        below = max(known for known in self._ratios if known < size)
        above = min((known for known in self._ratios if known > size), default=None)
        if above is None:
            slope = (self._ratios[below] - 1) / (below - 1) if below > 1 else _UNTRIED_SHARE
            return self._ratios[below] + max(slope, 0) * (size - below)
        slope = (self._ratios[above] - self._ratios[below]) / (above - below)
        return self._ratios[below] + slope * (size - below)

    def record(self, size: int, elapsed_s: float) -> None:
        if not self.lone_s:
            self.lone_s = elapsed_s / self.ratio(size)
        # One stall, or one kernel's first run, must not rule a size out for good.
        elapsed_s = min(elapsed_s, 2 * self.lone_s * self.ratio(size))
        if size == 1:
            self.lone_s += _LEARNING_RATE * (elapsed_s - self.lone_s)
            return
        known = self.ratio(size)
        rate = _LEARNING_RATE if size in self._ratios else 1
        self._ratios[size] = min(size, max(1, known + rate * (elapsed_s / self.lone_s - known)))


def draft_lengths(
    probabilities: Mapping[KeyT, Sequence[float]], replies: int, room: int, costs: BatchCosts
) -> tuple[dict[KeyT, int], float]:
    """For the most tokens a second; and those tokens for each lone token's time."""

    def worths() -> Iterator[tuple[float, KeyT]]:
        for key, each in probabilities.items():
            yield from ((worth, key) for worth in accumulate(each, mul))

    ranked = sorted(worths(), key=lambda item: -item[0])[:room]
    plain = replies / costs.ratio(replies)
    best, count, expected = plain * _LEAST_GAIN, 0, float(replies)
    for taken, (worth, _) in enumerate(ranked, 1):
        expected += worth
        if (rate := expected / costs.ratio(replies + taken)) > best:
            best, count = rate, taken
    lengths: dict[KeyT, int] = {}
    for _, key in ranked[:count]:
        lengths[key] = lengths.get(key, 0) + 1
    return lengths, best if count else plain
