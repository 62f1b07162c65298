"""interrupt_main() acts as Ctrl-C does on Windows: it ends no wait that the system keeps."""

import _thread
import gc
import sys
import threading
from types import SimpleNamespace

import pytest

from runtime.host.engine_host import EngineHost
from runtime.host.link import EngineLink
from runtime.protocol import Cancel, GenerationRequest
from tests.support.pannier import PATIENCE_S, wait_for

# The signal method of pytest-timeout would end the very waits that are tested.
pytestmark = pytest.mark.timeout(PATIENCE_S, method="thread")


def assert_interruptible(wait):
    main = threading.main_thread().ident

    def interrupt():
        def is_waiting():
            # A finalizer that ran in this call, which holds the lock on Python's list of threads,
            # could wait for a thread that is starting another.
            gc.disable()
            try:
                frame = sys._current_frames()[main]
            finally:
                gc.enable()
            return frame.f_globals["__name__"].startswith("runtime.")

        wait_for(is_waiting)
        _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt, daemon=True).start()
        wait()


@pytest.mark.parametrize(
    "wait",
    [
        lambda engine: next(engine.messages()),
        lambda engine: engine.work(Cancel(0), bool, print),
        lambda engine: engine.ask(Cancel(0), bool, 2 * PATIENCE_S),
    ],
    ids=["messages", "work", "ask"],
)
def test_a_wait_for_a_silent_engine(wait):
    with EngineLink() as engine:
        assert_interruptible(lambda: wait(engine))


def test_a_wait_for_a_reply():
    host = EngineHost(None, SimpleNamespace(reply_finished=lambda *_: None))
    assert_interruptible(lambda: next(host.generate(GenerationRequest("Hi", reply_tokens=1))))
    assert host.open_requests == 0
