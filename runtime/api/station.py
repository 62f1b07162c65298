"""Which model answers. The port stays open while one is swapped for another, or sleeps."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine
from enum import Enum

from runtime.api.access import Access
from runtime.api.errors import Refusal
from runtime.api.options import Lineup, Shelf
from runtime.api.service import Service
from runtime.errors import EngineError, PannierError
from runtime.host.engine_host import EngineHost

_WATCH_INTERVAL_S = 0.1
_SHUTTING_DOWN = ("Pannier is shutting down.", "Start it again.")


class State(Enum):
    AWAKE = "ok"
    # The next request loads the model again.
    ASLEEP = "asleep"
    UNLOADED = "unloaded"


class Station:
    """Used from the event loop alone."""

    def __init__(self, lineup: Lineup, host: EngineHost, shelf: Shelf) -> None:
        self.initial = self.lineup = lineup
        self.shelf = shelf
        self.admin = lineup.options.admin
        self.access = Access(lineup.options)
        self.service = Service(host, lineup.options, self.access)
        self.state = State.AWAKE
        # The genkeys of the requests that wait here, each with whether it has been aborted.
        self.held_keys: dict[str, bool] = {}
        self._host = host
        self._stopped = False
        # First come, first served, or one model's clients could keep another's out for ever.
        self._queue = asyncio.Lock()
        self._queued = 0
        self._users = 0
        self._used_at = time.monotonic()
        self._change: asyncio.Task[PannierError | None] | None = None
        self._unused, self._steady = asyncio.Event(), asyncio.Event()
        self._unused.set()
        self._steady.set()

    @property
    def is_loading(self) -> bool:
        return not self._steady.is_set() or (self.state is State.AWAKE and not self._host.ready)

    @property
    def holds_requests(self) -> bool:
        return bool(self._change or self._queued) or self.state is not State.AWAKE

    async def watch(self) -> Exception:
        """Returns when the engine is gone for good."""
        self._used_at = time.monotonic()
        while True:
            await asyncio.sleep(_WATCH_INTERVAL_S)
            if self._change or self.state is not State.AWAKE:
                continue
            if self._host.ended.done():
                return self._host.ended.result()
            idle_s = 0 if self._users or self._queued else time.monotonic() - self._used_at
            if 0 < self.admin.unload_after_s < idle_s:
                self._begin(self._unload(State.ASLEEP))

    def stop(self) -> None:
        self._stopped = True
        self._host.stop()

    async def steady_service(self) -> Service:
        """For a question about the model, which neither wakes it nor keeps it loaded."""
        await self._steady.wait()
        await asyncio.wrap_future(self.service.host.loaded)
        return self.service

    async def running_service(self, asked_for: str = "") -> Service:
        """Its model stays loaded until the calling task ends."""
        service = await self.steady_service() if not self._change else self.service
        room = service.options.max_waiting_requests + service.model.sequences
        if self._queued >= room:
            raise Refusal(503, "The server is busy.", "Try again shortly, or raise --multiuser.")
        self._queued += 1
        try:
            async with self._queue:
                while lineup := await self._next_lineup(asked_for):
                    # Here, where a client that hangs up takes its wish for a swap with it.
                    await self._replies_ended()
                    await self._changed()
                    if error := await asyncio.shield(self._begin(self._swap(lineup, waits=False))):
                        raise EngineError(error.cause, error.remedy)
                self._enter()
                return self.service
        finally:
            self._queued -= 1

    async def replace(self, lineup: Lineup | None, waits: bool) -> None:
        """None unloads. Unless it `waits`, it returns as soon as it has begun."""
        await self._changed()
        change = self._begin(self._swap(lineup) if lineup else self._unload(State.UNLOADED))
        if waits and (error := await asyncio.shield(change)):
            raise error

    async def put_to_sleep(self) -> None:
        await self._changed()
        if self.state is State.AWAKE:
            await asyncio.shield(self._begin(self._unload(State.ASLEEP)))

    async def _next_lineup(self, asked_for: str) -> Lineup | None:
        """None if the one that is wanted is running. Either way, no change is under way."""
        while True:
            await self._changed()
            current, other = self.lineup, None
            if asked_for:
                other = await asyncio.to_thread(self.shelf.routed, asked_for, current)
            if not self._change and current is self.lineup:
                break
        if self._stopped:
            raise EngineError(*_SHUTTING_DOWN)
        if self.state is State.UNLOADED and not self.admin.router:
            raise Refusal(503, "No model is loaded.", "Load one with /api/admin/reload_config.")
        return other or (None if self.state is State.AWAKE else current)

    async def _changed(self) -> None:
        await asyncio.wrap_future(self.service.host.loaded)
        while self._change:
            await asyncio.wait([self._change])

    def _enter(self) -> None:
        def leave(_: object) -> None:
            self._users -= 1
            self._used_at = time.monotonic()
            if not self._users:
                self._unused.set()

        task = asyncio.current_task()
        assert task
        task.add_done_callback(leave)
        self._users += 1
        self._unused.clear()

    def _begin(
        self, change: Coroutine[None, None, PannierError | None]
    ) -> "asyncio.Task[PannierError | None]":
        """As a task of its own, so that a client that hangs up cannot leave it half done."""

        async def run() -> PannierError | None:
            try:
                return await change
            finally:
                self._change, self._used_at = None, time.monotonic()
                self._steady.set()

        if not self._users:
            self._steady.clear()
        self._change = asyncio.create_task(run())
        return self._change

    async def _unload(self, state: State) -> None:
        await self._replies_ended()
        await self._free()
        self.state = state
        self.shelf.unloaded(self.lineup, for_good=state is State.UNLOADED)

    async def _swap(self, lineup: Lineup, waits: bool = True) -> PannierError | None:
        was_awake = self.state is State.AWAKE
        if waits:
            await self._replies_ended()
        await self._free()
        error = await self._load(lineup)
        if error and was_awake:
            await self._load(self.lineup)
        if self.state is not State.AWAKE:
            self.shelf.unloaded(self.lineup, for_good=self.state is State.UNLOADED)
        return error

    async def _replies_ended(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._unused.wait(), self.admin.swap_patience_s or None)

    async def _free(self) -> None:
        self._steady.clear()
        reason = EngineError("The model was unloaded before this request ended.", "Try again.")
        await asyncio.to_thread(self._host.stop, reason)
        if self.state is State.AWAKE:
            self.state = State.ASLEEP

    async def _load(self, lineup: Lineup) -> PannierError | None:
        try:
            self._host = await asyncio.to_thread(lineup.start)
            if self._stopped:
                self._host.stop()
            await asyncio.wrap_future(self._host.loaded)
        except Exception as fault:
            # Whatever it was, the old model must come back.
            unforeseen = EngineError(f"Loading failed: {fault!r}.", "Report it.")
            error = fault if isinstance(fault, PannierError) else unforeseen
            if not self._stopped:
                self.shelf.failed(lineup, error)
            return error
        if lineup is self.lineup:
            self.service.attach(self._host)
        else:
            self.service.close()
            self.service = Service(self._host, lineup.options, self.access)
        self.lineup, self.state = lineup, State.AWAKE
        self.shelf.running(lineup, self._host)
        return None
