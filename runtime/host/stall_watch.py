"""Pings an engine, and looks at its process, until it ends or stalls."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

import psutil

from runtime.heartbeats import Heartbeat, Ping
from runtime.host.child import ChildProcess
from runtime.host.stalls import Activity, Observation, Stall, StallDetector
from runtime.protocol import RPC, Loaded, LoadProgress, LoadSpec

_TICKS_PER_TIMEOUT = 10
# Of one core. Answering pings and an idle thread's timers take far less.
_LEAST_CPU_SHARE = 0.02
# Systems count in steps of up to 16 ms.
_LEAST_CPU_S = 0.025
_MORE_THAN_ONE_CORE = 1.3
_LEAST_READ_BYTES_PER_S = 128 << 10
_PAGE_BYTES = 4096


class StallWatch:
    """`work` gives None while the engine has none, and another value whenever some has ended."""

    def __init__(
        self,
        child: ChildProcess,
        spec: LoadSpec,
        timeout_s: float,
        work: Callable[[], object],
        on_stall: Callable[[Stall], None],
    ) -> None:
        self._child, self._spec, self._work, self._on_stall = child, spec, work, on_stall
        self._tick_s = timeout_s / _TICKS_PER_TIMEOUT
        self._detector = StallDetector(timeout_s)
        self._heartbeat: Heartbeat | None = None
        # None once it has loaded.
        self._load_fraction: float | None = 0.0
        self._is_listening = True
        self._closed = threading.Event()

    def __enter__(self) -> "StallWatch":
        if self._tick_s:
            threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    @property
    def is_suspect(self) -> bool:
        return bool(self._tick_s) and not self._closed.is_set() and self._detector.is_suspect

    def without_heartbeats(self, messages: Iterator[object]) -> Iterator[object]:
        for message in messages:
            match message:
                case Heartbeat():
                    self._heartbeat = message
                    continue
                case LoadProgress(fraction):
                    self._load_fraction = fraction
                case Loaded():
                    self._load_fraction = None
            self._is_listening = False
            yield message
            self._is_listening = True

    def _watch(self) -> None:
        usage = _usage(self._child)
        while True:
            self._child.send(Ping())
            if self._closed.wait(self._tick_s):
                return
            earlier, usage = usage, _usage(self._child)
            # Text that is selected in a Windows console holds up our reader, and not the engine.
            if not self._is_listening:
                continue
            if stall := self._detector.tick(self._tick_s, self._observe(_activity(earlier, usage))):
                self._on_stall(stall)
                return

    def _observe(self, activity: Activity) -> Observation:
        heartbeat, self._heartbeat = self._heartbeat, None
        if self._load_fraction is None:
            return Observation(heartbeat, activity, self._work(), bool(self._spec.devices))
        # Sending one large tensor over a slow network shows as nothing at all.
        has_workers = any(name.startswith(RPC) for name in self._spec.devices)
        return Observation(heartbeat, activity, None if has_workers else self._load_fraction)


def _usage(child: ChildProcess) -> tuple[float, float, int]:
    """The time now, and the processor's seconds and the bytes paged in so far."""
    cpu_s, read_bytes = 0.0, 0
    for process in child.processes():
        with contextlib.suppress(psutil.Error, OSError):
            cpu_s += sum(process.cpu_times()[:2])
            if psutil.LINUX:
                read_bytes += process.io_counters().read_bytes
            else:
                # There, reading a mapped file counts only as page faults.
                name = "num_page_faults" if psutil.WINDOWS else "pageins"
                read_bytes += getattr(process.memory_info(), name) * _PAGE_BYTES
    return time.monotonic(), cpu_s, read_bytes


def _activity(earlier: tuple[float, float, int], now: tuple[float, float, int]) -> Activity:
    elapsed_s, cpu_s, read_bytes = (new - old for old, new in zip(earlier, now, strict=True))
    if cpu_s > _MORE_THAN_ONE_CORE * elapsed_s or read_bytes > _LEAST_READ_BYTES_PER_S * elapsed_s:
        return Activity.SEVERAL_CORES_OR_DISK
    is_busy = cpu_s > max(_LEAST_CPU_SHARE * elapsed_s, _LEAST_CPU_S)
    return Activity.ONE_CORE if is_busy else Activity.NONE
