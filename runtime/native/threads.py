"""A context's threads. There are fewer of them while other work computes on the same CPU.

ggml's threads spin as they wait for each other, many times for each token. With more of them than
cores, each wait lasts a whole time slice.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_void_p
from typing import Any

import llama_cpp.llama_cpp as llama

from runtime.native.library import bind, new_thread_pool
from runtime.protocol import LoadSpec

_busy_engines = 1
# Our own threads that have taken a core.
_beside_batches: set[int] = set()


def share_among(engines: int) -> None:
    """Any thread may call it. It counts from the next batch."""
    global _busy_engines
    _busy_engines = engines


def share_of(threads: int) -> int:
    return max(1, threads // _busy_engines - len(_beside_batches))


@contextmanager
def taking_a_core() -> Iterator[None]:
    """For long work on another thread. Batches have one thread fewer meanwhile."""
    _beside_batches.add(threading.get_ident())
    try:
        yield
    finally:
        _beside_batches.remove(threading.get_ident())


class Threads:
    def __init__(self, context: Any, spec: LoadSpec) -> None:
        self._context = context
        self._counts = (spec.threads, spec.batch_threads)
        self._counts_in_use: tuple[int, ...] = self._counts
        self.has_more_for_one_token = spec.threads > spec.batch_threads
        # Without a pool, builds that lack OpenMP start new threads for every token.
        pools = {count: new_thread_pool(count) for count in set(self._counts)}
        attach = bind("llama_attach_threadpool", None, c_void_p, c_void_p, c_void_p)
        attach(context, *map(pools.get, self._counts))

    def take_share(self) -> None:
        counts = tuple(map(share_of, self._counts))
        if counts != self._counts_in_use:
            self._counts_in_use = counts
            llama.llama_set_n_threads(self._context, *counts)
