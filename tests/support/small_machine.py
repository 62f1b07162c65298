"""Runs Pannier as if its engines had only so much RAM: python THIS_FILE MIB [ARGUMENTS].

Only the system's figure for free RAM is replaced. What the engines take of it is measured.
"""

import contextlib
import sys
from pathlib import Path

import psutil

from launcher.cli.main import main


def command(ram_mib):
    return (sys.executable, "-P", str(Path(__file__)), str(ram_mib))


def _engines_bytes():
    total = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error, OSError):
            if {"runtime.engine", "runtime.workers"} & {*child.cmdline()}:
                total += child.memory_info().rss
    return total


if __name__ == "__main__":
    real, ram_bytes = psutil.virtual_memory, int(sys.argv[1]) << 20
    psutil.virtual_memory = lambda: real()._replace(available=ram_bytes - _engines_bytes())
    raise SystemExit(main(sys.argv[2:]))
