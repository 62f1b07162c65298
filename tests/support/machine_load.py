"""Decides how busy the rest of the machine seems to the programs that a test starts."""

import os

# The program's own time stays real, so it must still tell that from the others'.
_SITECUSTOMIZE = """
import contextlib, time, types
import psutil

def cpu_times():
    seconds, own = {cpus} * time.monotonic(), psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return types.SimpleNamespace(user=seconds, system=0.0)

psutil.cpu_times = cpu_times
"""


def set_others_load(cpus, folder, monkeypatch):
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(cpus=cpus))
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
