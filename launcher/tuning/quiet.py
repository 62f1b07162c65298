"""Notices other programs at work. Beside them, a measurement can be a hundred times too slow."""

import contextlib
import time

import psutil

from runtime.errors import UsageError

_LEAST_CPUS = 0.6
_SHARE_OF_CPUS = 0.25


class QuietCheck:
    """Made before the engine is started, so that all of its time is seen."""

    def __init__(self) -> None:
        self._started_at, self._others_s = time.monotonic(), _others_s()

    def __call__(self) -> None:
        cpus = (_others_s() - self._others_s) / (time.monotonic() - self._started_at)
        if cpus > max(_LEAST_CPUS, (psutil.cpu_count() or 1) * _SHARE_OF_CPUS):
            raise UsageError(
                f"Other programs are using {cpus:.1f} CPUs, so nothing can be measured.",
                "Tune again when they have finished. Nothing has been stored.",
            )


def _others_s() -> float:
    whole, own = psutil.cpu_times(), psutil.Process()
    seconds = whole.user + whole.system + getattr(whole, "nice", 0)
    for process in (own, *own.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds -= sum(process.cpu_times()[:4])
    return float(seconds)
