"""The least time between two replies to one address."""

import math
import time
from collections import OrderedDict

from runtime.api.errors import Refusal


class RateLimit:
    def __init__(self, gap_s: int) -> None:
        self._gap_s = gap_s
        # The oldest first, and only those who must still wait.
        self._admitted_at: OrderedDict[str, float] = OrderedDict()

    def admit(self, address: str) -> None:
        now = time.monotonic()
        while self._admitted_at and now - next(iter(self._admitted_at.values())) >= self._gap_s:
            self._admitted_at.popitem(last=False)
        if address in self._admitted_at:
            wait_s = math.ceil(self._admitted_at[address] + self._gap_s - now)
            cause = f"This server writes one reply every {self._gap_s} seconds for each client."
            raise Refusal(503, cause, f"Try again in {wait_s} seconds.")
        self._admitted_at[address] = now
