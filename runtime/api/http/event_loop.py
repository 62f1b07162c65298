"""The server's event loop.

asyncio's usual loop on Windows closes the listening socket for good when one client hangs up before
it is accepted (https://github.com/python/cpython/issues/93821).
"""

import asyncio
import selectors
import sys
import time

# Python's FD_SETSIZE on Windows.
_MOST_SELECTED = 512
_POLL_INTERVAL_S = 0.005


def new_event_loop() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop(UnlimitedSelector() if sys.platform == "win32" else None)


class UnlimitedSelector(selectors.SelectSelector):
    """select() raises when it is given too many sockets, so a crowd is polled in groups."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if len(self.get_map()) <= _MOST_SELECTED:
            return super().select(timeout)
        keys, ready = [*self.get_map().values()], []
        for start in range(0, len(keys), _MOST_SELECTED):
            with selectors.SelectSelector() as group:
                for key in keys[start : start + _MOST_SELECTED]:
                    group.register(key.fileobj, key.events, key.data)
                ready += group.select(0)
        if not ready and (timeout is None or timeout > 0):
            time.sleep(_POLL_INTERVAL_S)
        return ready
