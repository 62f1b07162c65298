"""Runs long requests in turns, so that a short one waits for only a step of each."""

import queue
import threading
from collections.abc import Callable, Generator
from dataclasses import dataclass

from runtime.channel import ParentChannel
from runtime.errors import BadRequest, EngineError
from runtime.loading.intake import start_intake
from runtime.protocol import (
    Cancel,
    Failed,
    Finished,
    FinishReason,
    Generate,
    LastEvent,
    Rejected,
    Retire,
)

# It yields where another request may have a turn, and returns its last event.
Steps = Generator[None, None, LastEvent]


@dataclass
class _Job:
    request_id: int
    steps: Steps
    unwanted: threading.Event


class Turns:
    def __init__(
        self,
        channel: ParentChannel,
        begin: Callable[[Generate, threading.Event], Steps],
        interrupt: Callable[[bool], None] = lambda _: None,
    ) -> None:
        """`begin` gets an event that is set by a cancel. `interrupt` hears of that in mid-step."""
        self._channel, self._begin, self._interrupt = channel, begin, interrupt
        self._waiting = queue.SimpleQueue[_Job]()
        self._jobs: dict[int, _Job] = {}
        self._running: _Job | None = None
        self._lock = threading.Lock()
        start_intake(channel, self._add, self._cancel)

    def run(self) -> None:
        while True:
            job = self._waiting.get()
            with self._lock:
                self._running = job
                self._interrupt(False)
            last = None if job.unwanted.is_set() else _step(job)
            if job.unwanted.is_set():
                last = Finished(job.request_id, FinishReason.CANCELLED)
            if last:
                job.steps.close()
                del self._jobs[job.request_id]
                self._channel.send([last])
            else:
                self._waiting.put(job)

    def _add(self, order: Generate, _: threading.Event) -> None:
        unwanted = threading.Event()
        job = _Job(order.request_id, self._begin(order, unwanted), unwanted)
        self._jobs[order.request_id] = job
        self._waiting.put(job)

    def _cancel(self, order: Cancel | Retire) -> None:
        with self._lock:
            if isinstance(order, Cancel) and (job := self._jobs.get(order.request_id)):
                job.unwanted.set()
                if job is self._running:
                    self._interrupt(True)


def _step(job: _Job) -> LastEvent | None:
    try:
        return next(job.steps)
    except StopIteration as end:
        last: LastEvent = end.value
        return last
    except BadRequest as error:
        return Rejected(job.request_id, error.field, f"{error.problem} {error.remedy}".rstrip())
    except EngineError as error:
        return Failed(job.request_id, error.cause, error.remedy)
