"""Runs a command in the test's own process, which spares a start for each of many cases."""

import importlib

import pytest

from runtime.errors import PannierError


class Heard:
    def __init__(self):
        self.lines = []

    def stage(self, text, fraction=-1.0, detail=""):
        pass

    def say(self, line):
        self.lines.append(line)

    def notices(self, notices):
        self.lines += notices


def work(command, *arguments, progress=None):
    module = importlib.import_module(f"launcher.cli.{command}")
    return module.work(list(map(str, arguments)), progress or Heard())


def refusal(command, *arguments, exit_code=2):
    """All that the user would read."""
    with pytest.raises(PannierError) as caught:
        work(command, *arguments)
    error = caught.value
    assert error.exit_code == exit_code, error
    return "\n".join([error.cause, *error.details, error.remedy])
