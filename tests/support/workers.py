"""Loopback workers, which give a real split with no GPU."""

import re
import subprocess

import psutil
import pytest

from launcher.units import MIB
from tests.support.pannier import COMMAND, engine_among, wait_for
from tests.support.system import IS_WINDOWS, OWN_TERMINAL


class Worker:
    def __init__(self, *flags):
        command = [*COMMAND, "worker", "0", "--threads", "1", *flags]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **OWN_TERMINAL
        )
        ready = self.process.stdout.readline()
        assert ready, self.process.stderr.read()
        self.endpoint = re.match(r"Ready at (\S+)", ready)[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    @property
    def engine(self):
        return wait_for(lambda: engine_among(psutil.Process(self.process.pid).children(True)))

    def limit_memory(self, mib):
        """It still reports all of the machine's RAM as free, as a card with a hidden cost would."""
        if IS_WINDOWS:
            pytest.skip("Windows lacks rlimit, and Wine does not enforce a job's limits")
        limit = self.engine.memory_info().data + mib * MIB
        self.engine.rlimit(psutil.RLIMIT_DATA, (limit, limit))


def targets(workers):
    return ",".join(worker.endpoint for worker in workers)


def reserves_for(sizes_mib):
    """A worker lends all of the RAM, so reserves stand in for the sizes of cards."""
    if IS_WINDOWS:
        pytest.skip("Windows lacks a steady size for a worker: there it lends the RAM that is free")
    total_mib = psutil.virtual_memory().total // MIB
    return "--gpureserve " + " ".join(str(total_mib - size) for size in sizes_mib)
