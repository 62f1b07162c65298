"""Typed messages over a pair of pipes. Both ends are our own code, so they are pickled."""

import os
import pickle
import queue
import sys
import threading
from collections.abc import Iterator
from typing import IO

from runtime.batch_progress import heartbeat
from runtime.heartbeats import Ping
from runtime.logs.setup import join_parents_log
from runtime.streams import take_parents_pipes


def write_message(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def read_messages(pipe: IO[bytes]) -> Iterator[object]:
    """Ends when the other process does, even in the middle of a message."""
    while True:
        try:
            yield pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            return


class ParentChannel:
    """A child's link to its parent. The child ends as soon as the parent is gone."""

    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._write_lock = threading.Lock()
        self._pipe_in, self._pipe_out = take_parents_pipes()
        join_parents_log()
        if sys.platform == "win32":
            import msvcrt

            # A crash, or a library that cannot load, must not wait in a dialog for someone's click.
            msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
        threading.Thread(target=self._watch_parent, daemon=True).start()

    def receive(self) -> object:
        return self._inbox.get()

    def send(self, message: object) -> None:
        with self._write_lock:
            try:
                write_message(self._pipe_out, message)
            except OSError:
                os._exit(0)

    def _watch_parent(self) -> None:
        for message in read_messages(self._pipe_in):
            if isinstance(message, Ping):
                self.send(heartbeat())
            else:
                self._inbox.put(message)
        # The main thread may be deep in a native call that lasts for seconds.
        os._exit(0)
