import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.pannier import PATIENCE_S, wait_for

pty = pytest.importorskip("pty", reason="Windows lacks POSIX terminals")

# The echo must come between two of input()'s looks at its signals. A second SIGINT hits that gap
# by luck. Another signal that comes with the first always does: Python leaves it for the next look.
PROMPTING = """
import readline, signal, sys
from build_spec import application
application._ignore_echoed_interrupts()
signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGINT))
try:
    input("> ")
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_an_echo_of_ctrl_c_at_a_prompt_is_never_another_error():
    controller, terminal = pty.openpty()
    command = [sys.executable, "-c", PROMPTING]
    with psutil.Popen(command, stdin=terminal, stdout=terminal, stderr=subprocess.PIPE) as child:
        wait_for(lambda: b">" in os.read(controller, 4096))
        wait_for(lambda: child.status() == psutil.STATUS_SLEEPING)
        child.suspend()
        wait_for(lambda: child.status() == psutil.STATUS_STOPPED)
        child.send_signal(signal.SIGINT)
        child.send_signal(signal.SIGTERM)
        child.resume()
        _, errors = child.communicate(timeout=PATIENCE_S)
    os.close(controller)
    os.close(terminal)
    assert (child.returncode, errors) == (130, b"")
