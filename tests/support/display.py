"""A real X server, with no screen behind it."""

import os
import shutil
import subprocess

import pytest

from tests.support.pannier import wait_for


class Display:
    def __init__(self):
        if not (shutil.which("Xvfb") and shutil.which("xdotool")):
            pytest.skip("needs Xvfb and xdotool")
        command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-noreset"]
        self._server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.name = f":{int(self._server.stdout.readline())}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.terminate()
        self._server.communicate()

    def xdotool(self, *words):
        environment = os.environ | {"DISPLAY": self.name}
        return subprocess.run(
            ["xdotool", *words], env=environment, capture_output=True, text=True
        ).stdout

    def windows(self):
        return self.xdotool("search", "--onlyvisible", "--name", "Pannier").split()

    def window_of(self, process):
        def found():
            assert process.poll() is None, "it ended with no window"
            return self.windows()

        return wait_for(found)[0]
