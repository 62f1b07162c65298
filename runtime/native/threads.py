"""A context's threads. There are fewer of them while other engines compute on the same CPU.

ggml's threads spin as they wait for each other, many times for each token. With more of them than
cores, each wait lasts a whole time slice.
"""

from ctypes import c_void_p
from typing import Any

import llama_cpp.llama_cpp as llama

from runtime.native.library import bind, new_thread_pool
from runtime.protocol import LoadSpec

_busy_engines = 1


def share_among(engines: int) -> None:
    """Any thread may call it. It counts from the next batch."""
    global _busy_engines
    _busy_engines = engines


class Threads:
    def __init__(self, context: Any, spec: LoadSpec) -> None:
        self._context = context
        self._counts = (spec.threads, spec.batch_threads)
        self._shared_among = 1
        # Without a pool, builds that lack OpenMP start new threads for every token.
        pools = {count: new_thread_pool(count) for count in set(self._counts)}
        attach = bind("llama_attach_threadpool", None, c_void_p, c_void_p, c_void_p)
        attach(context, *map(pools.get, self._counts))

    def take_share(self) -> None:
        if (engines := _busy_engines) != self._shared_among:
            self._shared_among = engines
            llama.llama_set_n_threads(self._context, *(max(1, x // engines) for x in self._counts))
