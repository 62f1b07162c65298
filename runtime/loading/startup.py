"""From an engine's start to its report of what the load has taken."""

import os
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from runtime.channel import ParentChannel
from runtime.errors import BadRequest, EngineError
from runtime.loading.questions import answer_questions
from runtime.native import devices, threads
from runtime.native.model import NativeRefusal
from runtime.protocol import (
    Cancel,
    Generate,
    Loaded,
    LoadFailed,
    LoadSpec,
    MemoryUse,
    ModelInfo,
    Received,
    Rejected,
    Retire,
    ShareCpu,
)


class Load:
    """The order to load, and the memory that obeying it has taken so far."""

    def __init__(self, channel: ParentChannel) -> None:
        self.spec: LoadSpec = answer_questions(channel)
        self.allocated: dict[str, MemoryUse] = {}
        self._channel = channel
        self._free_before = devices.free_bytes(self.spec.devices)

    def count(self, allocations: dict[str, MemoryUse], as_other: bool = False) -> None:
        for device, use in allocations.items():
            more = MemoryUse(other_bytes=use.total_bytes) if as_other else use
            self.allocated[device] = self.allocated.get(device, MemoryUse()) + more

    def report(self, info: ModelInfo) -> None:
        free = devices.free_bytes(self.spec.devices)
        taken = {name: self._free_before[name] - free[name] for name in self.spec.devices}
        self._channel.send(Loaded(info, self.allocated, taken, free))


@contextmanager
def loading(channel: ParentChannel) -> Iterator[Load]:
    """A failure ends the process, and its parent explains it."""
    try:
        yield Load(channel)
    except NativeRefusal:
        raise SystemExit(1) from None
    except EngineError as error:
        channel.send(LoadFailed(error.cause, error.remedy))
        raise SystemExit(1) from None


def start_intake(
    channel: ParentChannel,
    prepare: Callable[[Generate], None],
    pass_on: Callable[[Cancel | Retire], None],
) -> None:
    """`prepare` tokenises on a thread of its own, so that running requests do not wait for it."""

    def take_in() -> None:
        while True:
            match channel.receive():
                case Generate(request_id) as order:
                    channel.send(Received(request_id))
                    try:
                        prepare(order)
                    except BadRequest as error:
                        channel.send([Rejected(request_id, error.field, error.problem)])
                case ShareCpu(engines):
                    threads.share_among(engines)
                case Cancel() | Retire() as message:
                    pass_on(message)

    # A dead intake thread would leave every client waiting; a dead engine is restarted.
    threading.excepthook = _exit_with_traceback
    threading.Thread(target=take_in, daemon=True).start()


def _exit_with_traceback(failure: threading.ExceptHookArgs) -> None:
    traceback.print_exception(failure.exc_value)
    os._exit(1)
