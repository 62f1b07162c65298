"""Counts the batches that this process computes, for its heartbeat."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from runtime.heartbeats import Heartbeat

_finished_batches = 0
_tokens_in_progress = 0
_last_s_per_token = 0.0


@contextmanager
def computing_batch(tokens: int) -> Iterator[None]:
    global _finished_batches, _tokens_in_progress, _last_s_per_token
    _tokens_in_progress, started_at = tokens, time.monotonic()
    yield
    _last_s_per_token = (time.monotonic() - started_at) / max(tokens, 1)
    _finished_batches, _tokens_in_progress = _finished_batches + 1, 0


def heartbeat() -> Heartbeat:
    return Heartbeat(_finished_batches, _tokens_in_progress * _last_s_per_token)
