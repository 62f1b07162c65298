"""Gathers events into few writes: waking the server for each token costs up to 7% of decode."""

import math
import time
from collections.abc import Callable

from runtime.engine.job import Job
from runtime.protocol import RequestEvent

_STREAMED_GATHER_S = 0.03
_UNSTREAMED_GATHER_S = 1.0


class Outbox:
    def __init__(self, send: Callable[[list[RequestEvent]], None]) -> None:
        self._send = send
        self._events: list[RequestEvent] = []
        self._gather_s = math.inf
        self._sent_at = 0.0

    def add(self, job: Job, events: list[RequestEvent]) -> None:
        self._events += events
        # Even with no stream, since the server times the first token.
        if job.done or job.reply_tokens == 1:
            self._gather_s = 0.0
        elif events:
            gather_s = _STREAMED_GATHER_S if job.request.streamed else _UNSTREAMED_GATHER_S
            self._gather_s = min(self._gather_s, gather_s)

    def send_if_due(self) -> None:
        now = time.monotonic()
        if self._events and now - self._sent_at >= self._gather_s:
            self._send(self._events)
            self._events, self._gather_s, self._sent_at = [], math.inf, now
