"""Lets tests share the machine, and tells pytest-xdist which belong on one worker."""

import gc
import os

import pytest

# A spinning thread that waits for one without a core can make a reply a hundred times slower.
SHARED_CORES = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
# Each has costly fixtures for all of its files. They begin first, so that none is left for the end.
_KEPT_TOGETHER = ("tests/executable/", "tests/web/", "tests/runtime/api/")


def pytest_configure():
    for name, value in SHARED_CORES.items():
        os.environ.setdefault(name, value)
    # Or each of a thousand children would compile our edited modules again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not hasattr(config, "workerinput"):
        return
    items.sort(key=lambda item: not item.nodeid.startswith(_KEPT_TOGETHER))
    for item in items:
        file = item.nodeid.partition("::")[0]
        group = next(filter(file.startswith, _KEPT_TOGETHER), file)
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    # Or every full garbage collection would walk all the libraries that the tests import.
    gc.freeze()
