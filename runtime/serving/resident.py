"""A model that is loaded or can be, and the leases that keep it loaded."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from runtime.errors import EngineError, PannierError
from runtime.host.engine_host import EngineHost, raise_if_failed
from runtime.protocol import Finished, LastEvent, ModelInfo, Request, RequestEvent
from runtime.serving.config import ResidentConfig
from runtime.serving.errors import Busy
from runtime.serving.exchange import Exchange

# Clients count the tokens of many messages at once, even where no reply may wait.
_SPARE_QUESTIONS = 64

AnswerT = TypeVar("AnswerT")


class Resident:
    def __init__(self, config: ResidentConfig) -> None:
        self.config = config
        # None while no process runs for it.
        self.host: EngineHost | None = None
        # From its load's end to its unload's start.
        self.is_loaded = False
        # It is wanted out of the way, so it takes no new leases.
        self.is_draining = False
        self.leases = 0
        self.open_replies = 0
        self.open_questions = 0
        self.used_at = time.monotonic()
        # How long it stays once it is idle.
        self.keep_alive_s = math.inf
        self.waiters: list[asyncio.Future[Lease]] = []
        self.load_task: asyncio.Task[None] | None = None
        # Why it is not loaded, until a load succeeds.
        self.failure: PannierError | None = None
        self.failures_in_a_row = 0
        self.failed_at = 0.0
        self._last_info: ModelInfo | None = None

    @property
    def info(self) -> ModelInfo | None:
        """Of its latest load, even while it sleeps."""
        return self.host.model or self._last_info if self.host else self._last_info

    def set_host(self, host: EngineHost | None) -> None:
        self._last_info, self.host = self.info, host

    def mark_loaded(self, keep_alive_s: float) -> None:
        self.is_loaded, self.keep_alive_s, self.used_at = True, keep_alive_s, time.monotonic()
        self.failure, self.failures_in_a_row = None, 0

    def mark_failed(self, error: PannierError) -> None:
        self.failure, self.failed_at = error, time.monotonic()
        self.failures_in_a_row += 1

    @property
    def takes_leases(self) -> bool:
        return self.is_loaded and not self.is_draining and not self.has_given_up

    @property
    def has_given_up(self) -> bool:
        return bool(self.is_loaded and self.host and self.host.ended.done())

    @property
    def expires_in_s(self) -> float:
        """If no other request comes."""
        return self.keep_alive_s - (0 if self.leases else time.monotonic() - self.used_at)


class Lease:
    """The right to use a loaded model. None is evicted while it is leased."""

    def __init__(self, resident: Resident, on_change: Callable[[], None]) -> None:
        assert resident.host
        self.resident, self.host = resident, resident.host
        # All that was asked of the engine under it.
        self.exchanges: list[Exchange] = []
        self._on_change = on_change
        self._undo = ExitStack()
        self._undo.callback(self._count, -1)
        self._count(1)

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    @property
    def model(self) -> ModelInfo:
        assert self.host.model
        return self.host.model

    def release(self) -> None:
        """It ends the replies that were begun under it. A second call does nothing."""
        self._undo.close()

    def on_release(self, undo: Callable[[], object]) -> None:
        self._undo.callback(undo)

    async def ask(self, request: Request, answer_type: type[AnswerT], max_waiting: int) -> AnswerT:
        """These have a queue of their own, and are answered while replies are being written."""
        with self._question(request, max_waiting) as exchange:
            (answer,) = await exchange.next_events()
        raise_if_failed(answer)
        if not isinstance(answer, answer_type):
            raise EngineError("The engine is restarting.", "Try again.")
        return answer

    def follow(self, request: Request, max_waiting: int) -> AsyncIterator[RequestEvent]:
        """For an answer that comes in pieces. It ends with the lease."""
        return _events_of(self._undo.enter_context(self._question(request, max_waiting)))

    @contextmanager
    def _question(self, request: Request, max_waiting: int) -> Iterator[Exchange]:
        resident = self.resident
        if resident.open_questions >= self.model.sequences + max_waiting + _SPARE_QUESTIONS:
            raise Busy
        self.exchanges.append(exchange := Exchange(self.host, request))
        resident.open_questions += 1
        try:
            yield exchange
        finally:
            resident.open_questions -= 1
            exchange.cancel()

    def _count(self, change: int) -> None:
        self.resident.leases += change
        self.resident.used_at = time.monotonic()
        self._on_change()


async def _events_of(exchange: Exchange) -> AsyncIterator[RequestEvent]:
    while True:
        for event in await exchange.next_events():
            raise_if_failed(event)
            if isinstance(event, Finished):
                raise EngineError("The engine is restarting.", "Try again.")
            yield event
            if isinstance(event, LastEvent):
                return
