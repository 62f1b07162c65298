"""The least time between two replies to one address."""

import math
import time
from collections import OrderedDict

from runtime.serving.errors import Busy


class RateLimit:
    """One for all models, so that a client cannot go round it by naming another."""

    def __init__(self) -> None:
        # The oldest first.
        self._next_turn_at: OrderedDict[str, float] = OrderedDict()

    def check(self, address: str, gap_s: int) -> None:
        now = time.monotonic()
        while self._next_turn_at and next(iter(self._next_turn_at.values())) <= now:
            self._next_turn_at.popitem(last=False)
        if gap_s and (wait_s := self._next_turn_at.get(address, now) - now) > 0:
            cause = f"This server writes one reply every {gap_s} seconds for each client."
            raise Busy(cause, f"Try again in {math.ceil(wait_s)} seconds.")

    def admit(self, address: str, gap_s: int) -> None:
        self.check(address, gap_s)
        if gap_s:
            self._next_turn_at[address] = time.monotonic() + gap_s
            self._next_turn_at.move_to_end(address)
