"""Real loads through the launcher's own loader."""

import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from launcher.launching.loader import ModelLoader
from launcher.launching.requests import lone_text_request
from launcher.models.reading import read_layout
from runtime.host.link import EngineLink
from runtime.protocol import Loaded
from tests.support.settings import settings_of

_LOGITS_SCRIPT = """
import pickle, sys
from runtime.native.devices import connect_worker
from tests.support.engine import Engine
spec, endpoints = pickle.load(sys.stdin.buffer)
assert all(map(connect_worker, endpoints))
pickle.dump(Engine(spec).logits_after([1, *range(70, 130)]), sys.stdout.buffer)
"""


class _Watcher:
    plan = None

    def notices(self, notices):
        print(*notices, sep="\n")

    def planned(self, inputs, plan):
        self.plan = plan

    def loaded(self, title, plan, report):
        pass


def load(model, line, lora=None):
    """The plan, and the engine's report of what it took."""
    watcher, settings = _Watcher(), settings_of(line)
    request = lone_text_request(settings, read_layout(Path(model)), print)
    loader = ModelLoader(replace(request, lora=lora and read_layout(lora)), watcher)
    with EngineLink(environment=loader.environment) as engine:
        engine.child.send(loader.choose(engine))
        return watcher.plan, next(x for x in engine.messages() if isinstance(x, Loaded))


def logits_of(spec, workers=()):
    """In a process of its own, since a worker's devices stay registered for good."""
    job = pickle.dumps((spec, [worker.endpoint for worker in workers]))
    command = [sys.executable, "-c", _LOGITS_SCRIPT]
    return pickle.loads(subprocess.check_output(command, input=job, cwd=Path(__file__).parents[2]))
