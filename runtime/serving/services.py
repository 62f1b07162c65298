"""Background services, which start with the server and never take it down."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 60.0

logger = logging.getLogger(__name__)


class BackgroundServices:
    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """One that fails is run again, after ever longer pauses. One that returns is done."""
        self._tasks.append(asyncio.create_task(_supervise(name, run), name=name))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def _supervise(name: str, run: Callable[[], Awaitable[None]]) -> None:
    pause_s = _FIRST_PAUSE_S
    while True:
        started_at = time.monotonic()
        try:
            return await run()
        except Exception:
            if time.monotonic() - started_at > _LONGEST_PAUSE_S:
                pause_s = _FIRST_PAUSE_S
            logger.exception("The service %r failed, and starts again in %g s.", name, pause_s)
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
