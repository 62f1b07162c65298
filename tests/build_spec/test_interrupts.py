import os
import signal
import subprocess
import sys
import time

import pytest

pty = pytest.importorskip("pty", reason="Windows lacks POSIX terminals")

PROMPTING = """
import readline
from build_spec import application
application._ECHO_S = 0.02
application._ignore_echoed_interrupts()
while True:
    try:
        input("> ")
    except KeyboardInterrupt:
        pass
"""


def test_an_echo_of_ctrl_c_at_a_prompt_is_never_another_error():
    controller, terminal = pty.openpty()
    command = [sys.executable, "-c", PROMPTING]
    pipes = {"stdin": terminal, "stdout": terminal, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as child:
        assert os.read(controller, 4096)
        for _ in range(30):
            time.sleep(0.025)
            for _ in range(300):
                child.send_signal(signal.SIGINT)
        child.kill()
        assert b"SystemError" not in child.stderr.read()
    os.close(controller)
    os.close(terminal)
