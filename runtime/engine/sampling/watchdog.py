"""Bounds the time that picking one token takes.

An ambiguous grammar makes the engine follow more readings at each character. That is nearly always
noticed between two tokens, and fails one request. A native call cannot be stopped, so one that
never returns ends the engine, which is then started again.
"""

import os
import sys
import threading
import time
import weakref

PATIENCE_S = 2
_LAST_RESORT_S = 20


class Watchdog:
    def __init__(self) -> None:
        self._busy_since: float | None = None
        threading.Thread(target=_watch, args=(weakref.ref(self),), daemon=True).start()

    def __enter__(self) -> None:
        self._busy_since = time.process_time()

    def __exit__(self, *_: object) -> None:
        self._busy_since = None

    def _end_if_stuck(self) -> None:
        # In processor time, so that a machine that was asleep is not taken for one that hangs.
        if (since := self._busy_since) and time.process_time() - since > _LAST_RESORT_S:
            print("TimeoutError: a request's grammar is too ambiguous", file=sys.stderr, flush=True)
            os._exit(1)


def _watch(owner: weakref.ref[Watchdog]) -> None:
    """It ends when its watchdog has been dropped."""
    while watchdog := owner():
        watchdog._end_if_stuck()
        del watchdog
        time.sleep(1)
