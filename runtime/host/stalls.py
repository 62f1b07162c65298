"""Tells an engine that has stopped from one that is slow.

Time is counted in ticks of a running server, so a machine that sleeps adds none.
"""

from dataclasses import dataclass
from enum import Enum

from runtime.heartbeats import Heartbeat

DEFAULT_TIMEOUT_S = 30
# Of the timeout. A GPU or a worker may compute while the process only waits for it.
_WAITING_TIMEOUTS = 4
# CUDA spins on one core while it waits for a card, just as it does while it compiles a kernel.
_SPINNING_TIMEOUTS = 10
# A batch may be this much slower for each token than the one before it.
_BATCH_SLACK = 4


class Activity(Enum):
    """What the system sees the process do."""

    NONE = 0
    ONE_CORE = 1
    SEVERAL_CORES_OR_DISK = 2


@dataclass(frozen=True)
class Observation:
    # The latest that has come since the last tick.
    heartbeat: Heartbeat | None
    activity: Activity
    # Changes when work ends or a load advances. None while the engine has no work.
    work: object
    # Whether a core that is busy may only be waiting for a GPU.
    may_spin: bool = False


@dataclass(frozen=True)
class Stall:
    seconds: float
    # Otherwise it answers, but its work does not advance.
    is_frozen: bool


class StallDetector:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._heartbeat = Heartbeat()
        self._work: object = None
        self._frozen_s = self._waiting_s = self._spinning_s = 0.0

    @property
    def is_suspect(self) -> bool:
        """Soon enough for a health check to send clients elsewhere."""
        return self._frozen_s >= self._timeout_s / 3 or self._waiting_s >= self._limit_s(2)

    def tick(self, elapsed_s: float, seen: Observation) -> Stall | None:
        is_active = seen.activity is not Activity.NONE
        self._frozen_s = 0.0 if seen.heartbeat or is_active else self._frozen_s + elapsed_s
        heartbeat = seen.heartbeat or self._heartbeat
        has_advanced = (
            seen.work is None
            or seen.work != self._work
            or heartbeat.finished_batches != self._heartbeat.finished_batches
            or (is_active and not (seen.may_spin and seen.activity is Activity.ONE_CORE))
        )
        self._heartbeat, self._work = heartbeat, seen.work
        self._spinning_s = 0.0 if has_advanced else self._spinning_s + elapsed_s
        self._waiting_s = 0.0 if has_advanced or is_active else self._waiting_s + elapsed_s
        if self._frozen_s >= self._timeout_s:
            return Stall(self._frozen_s, is_frozen=True)
        if self._waiting_s >= self._limit_s(_WAITING_TIMEOUTS) or (
            self._spinning_s >= self._limit_s(_SPINNING_TIMEOUTS)
        ):
            return Stall(self._spinning_s, is_frozen=False)
        return None

    def _limit_s(self, timeouts: int) -> float:
        return timeouts * self._timeout_s + _BATCH_SLACK * self._heartbeat.expected_batch_s
