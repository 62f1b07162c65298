"""Starts the engine for any way of running."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from launcher import storage
from launcher.cli import files
from launcher.cli.reporter import Reporter
from launcher.cli.terminal import say, show_notices, write_reply
from launcher.hardware.cpu import probe_cpu
from launcher.hardware.machine import Machine
from launcher.models.layout import read_layout
from launcher.planning.plan import make_plan
from launcher.settings.options import hardware, server
from launcher.settings.values import Settings
from runtime.errors import BadRequest, EngineError
from runtime.host.engine_host import EngineHost
from runtime.protocol import Device, Failed, Finished, GenerationRequest, LoadSpec, Rejected, Text

_HIGH_NICENESS = -10


@contextmanager
def running_engine(
    settings: Settings, model_path: Path, log_requests: bool
) -> Iterator[EngineHost]:
    model = read_layout(model_path)
    lora = files.lora_path(settings)
    if settings[hardware.HIGH_PRIORITY]:
        _raise_priority()

    def plan(gpus: tuple[Device, ...]) -> LoadSpec:
        made = make_plan(settings, model, Machine(probe_cpu(), gpus), lora)
        show_notices(made.notices)
        spec = made.spec
        say(
            f"Loading {model_path.name} on {', '.join(spec.devices) or 'the CPU'}: "
            f"context {spec.context_tokens}, {spec.threads} thread(s)."
        )
        return spec

    debug = settings[server.DEBUG]
    reporter = Reporter(
        debug if log_requests or debug else -1, show_text=not settings[server.QUIET]
    )
    try:
        with EngineHost(plan, reporter, storage.logs_folder()) as host:
            yield host
    finally:
        reporter.loading_ended()


def generate(host: EngineHost, request: GenerationRequest, echo: bool) -> tuple[str, Finished]:
    texts = []
    for event in host.generate(request):
        match event:
            case Text(_, text):
                texts.append(text)
                if echo:
                    write_reply(text)
            case Rejected(_, field, problem):
                raise BadRequest(field, problem)
            case Failed(_, cause, remedy):
                raise EngineError(cause, remedy)
            case Finished():
                return "".join(texts), event
    raise AssertionError("every request has a last event")


def _raise_priority() -> None:
    """Children get it from us."""
    try:
        if sys.platform == "win32":
            psutil.Process().nice(psutil.HIGH_PRIORITY_CLASS)
        else:
            psutil.Process().nice(_HIGH_NICENESS)
    except psutil.AccessDenied:
        show_notices(["highpriority needs administrator rights, so the priority stays normal."])
