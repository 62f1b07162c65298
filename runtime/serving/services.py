"""Background services, which start with the server and never take it down."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from runtime.errors import PannierError

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 60.0
_REMEMBERED_NOTICES = 100

Phase = Literal["starting", "working", "waiting", "retrying", "stopped"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServiceState:
    name: str
    state: Phase = "starting"
    text: str = ""
    # What it has done so far.
    figures: str = ""
    # It may hold a password, so it goes into no log.
    link: str = field(default="", repr=False)


class Tell(Protocol):
    def __call__(
        self, state: Phase | None = None, text: str = "", link: str = "", figures: str = ""
    ) -> None:
        """With no state, only the figures change."""


class GivenUp(PannierError):
    """Trying again would not help."""


class BackgroundServices:
    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[None]] = []
        self._said: deque[str] = deque(maxlen=_REMEMBERED_NOTICES)
        # Of those that the user has asked for.
        self.states: dict[str, ServiceState] = {}
        self.on_change: Callable[[ServiceState], None] = lambda _: None
        self.on_notice: Callable[[str], None] = lambda _: None

    def start(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """One that fails is run again, after ever longer pauses. One that returns is done."""
        self._tasks.append(asyncio.create_task(self._supervise(name, run), name=name))

    def teller(self, name: str) -> Tell:
        """It makes the service one whose state is shown."""
        self._change(ServiceState(name))

        def tell(
            state: Phase | None = None, text: str = "", link: str = "", figures: str = ""
        ) -> None:
            now = self.states[name]
            now = replace(now, state=state, text=text, link=link) if state else now
            self._change(replace(now, figures=figures or now.figures))

        return tell

    def notify_once(self, notice: str) -> None:
        if notice not in self._said:
            self._said.append(notice)
            self.on_notice(notice)

    async def stop(self) -> None:
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _change(self, state: ServiceState) -> None:
        if state != self.states.get(state.name):
            self.states[state.name] = state
            self.on_change(state)

    def _tell_of_end(self, name: str, state: Phase, text: str) -> None:
        if name in self.states:
            self._change(replace(self.states[name], state=state, text=text, link=""))

    async def _supervise(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        pause_s = _FIRST_PAUSE_S
        while True:
            started_at = time.monotonic()
            try:
                return await run()
            except GivenUp as error:
                return self._tell_of_end(name, "stopped", str(error))
            except Exception as error:
                if time.monotonic() - started_at > _LONGEST_PAUSE_S:
                    pause_s = _FIRST_PAUSE_S
                if isinstance(error, PannierError) and name in self.states:
                    self._tell_of_end(name, "retrying", str(error))
                else:
                    self._tell_of_end(
                        name, "retrying", f"It hit an internal error ({type(error).__name__})."
                    )
                    logger.exception(
                        "The service %r failed, and starts again in %g s.", name, pause_s
                    )
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
