"""The requests in flight: the queue's limit, their events, and aborting them."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from runtime.api.errors import Refusal
from runtime.host.engine_host import EngineHost, raise_if_failed
from runtime.protocol import (
    Finished,
    GenerationRequest,
    RequestEvent,
    Text,
)


@dataclass(frozen=True)
class Caller:
    address: str
    genkey: str


class Generation:
    def __init__(self, host: EngineHost, request: GenerationRequest, caller: Caller) -> None:
        self.caller = caller
        self._host = host
        self._batches: asyncio.Queue[list[RequestEvent]] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def deliver(events: list[RequestEvent]) -> None:
            loop.call_soon_threadsafe(self._batches.put_nowait, events)

        self._request_id = host.submit(request, deliver)
        self._finished: Finished | None = None

    @property
    def finished(self) -> Finished:
        """Known once `texts` has ended."""
        assert self._finished
        return self._finished

    def cancel(self) -> None:
        self._host.cancel(self._request_id)

    async def accepted(self) -> None:
        """Lets a stream learn of a bad request while it can still send a 4xx."""
        self._take(await self._batches.get())

    async def texts(self) -> AsyncIterator[list[str]]:
        """The reply's tokens, grouped as they arrived, so that a group can be one write."""
        while not self._finished:
            events = await self._batches.get()
            if texts := [event.text for event in events if isinstance(event, Text)]:
                yield texts
            self._take(events)

    async def whole_text(self) -> str:
        return "".join(["".join(texts) async for texts in self.texts()])

    def _take(self, events: list[RequestEvent]) -> None:
        last = events[-1]
        raise_if_failed(last)
        if isinstance(last, Finished):
            self._finished = last


class Generations:
    def __init__(self, host: EngineHost, max_waiting: int) -> None:
        self._host = host
        self._max_waiting = max_waiting
        self._open: set[Generation] = set()

    async def start(self, request: GenerationRequest, caller: Caller) -> Generation:
        """The generation lasts no longer than the task that serves its client."""
        if len(self._open) >= self._host.loaded.result().sequences + self._max_waiting:
            raise Refusal(503, "The server is busy.", "Try again shortly, or raise --multiuser.")
        generation = Generation(self._host, request, caller)
        self._open.add(generation)
        task = asyncio.current_task()
        assert task
        task.add_done_callback(lambda _: self._close(generation))
        await generation.accepted()
        return generation

    def abort(self, caller: Caller) -> bool:
        if caller.genkey:
            chosen = [each for each in self._open if each.caller.genkey == caller.genkey]
        else:
            # Without a key, stop a reply only if there is no doubt whose it is.
            chosen = [each for each in self._open if each.caller.address == caller.address]
            chosen = chosen if len(chosen) == 1 else []
        for generation in chosen:
            generation.cancel()
        return bool(chosen)

    def _close(self, generation: Generation) -> None:
        self._open.discard(generation)
        generation.cancel()
