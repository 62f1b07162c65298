import subprocess
import sys
import threading

from runtime.engine.sampling.watchdog import Watchdog
from tests.support.pannier import wait_for

STUCK = """
from runtime.engine.sampling import watchdog
watchdog._LAST_RESORT_S = 0
with watchdog.Watchdog():
    while True:
        pass
"""


def test_it_ends_a_process_that_is_stuck():
    result = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, text=True)
    assert (result.returncode, "too ambiguous" in result.stderr) == (1, True)


def test_its_thread_ends_with_it():
    before = {*threading.enumerate()}
    watchdog = Watchdog()
    (thread,) = {*threading.enumerate()} - before
    del watchdog
    wait_for(lambda: not thread.is_alive())
