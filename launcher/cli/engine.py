"""Starts the engine for any command or way of running."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from pathlib import Path

import psutil

from launcher.cli.console.reporter import Reporter
from launcher.cli.console.terminal import show_notices, write_reply
from launcher.hardware.workers import worker_endpoints
from launcher.launching.loader import ModelLoader
from launcher.launching.options import engine_options, load_options
from launcher.launching.requests import text_request
from launcher.models.checks import check_text_model
from launcher.models.reading import read_layout
from launcher.planning.spec import as_loaded
from launcher.settings.options import hardware
from launcher.settings.values import Settings
from runtime.host.engine_host import EngineHost, raise_if_failed
from runtime.interrupts import interrupt_on_stop_signals
from runtime.protocol import Finished, GenerationRequest, Text

_HIGH_NICENESS = -10
_LONG_SILENCE_S = 20


def engine_starter(
    settings: Settings, model_path: Path, reporter: Reporter
) -> Callable[[], EngineHost]:
    """The files are checked at once. A later start reads them again: they may be others by then."""

    def new_loader() -> ModelLoader:
        model = read_layout(model_path)
        check_text_model(as_loaded(load_options(settings).model, model))
        return ModelLoader(text_request(settings, model, reporter.notices), reporter)

    unused = [new_loader()]

    def start() -> EngineHost:
        if settings[hardware.HIGH_PRIORITY]:
            _raise_priority()
        host = EngineHost(unused.pop() if unused else new_loader(), reporter)
        if endpoints := worker_endpoints(engine_options(settings).workers):
            threading.Thread(
                target=_name_silent_workers, args=(host, endpoints, reporter), daemon=True
            ).start()
        return host.start()

    return start


@contextmanager
def running_engine(settings: Settings, model_path: Path) -> Iterator[EngineHost]:
    """For a way of running that has no clients to log."""
    reporter = Reporter(settings, log_requests=False)
    with stopping(engine_starter(settings, model_path, reporter)(), reporter) as host:
        yield host


@contextmanager
def stopping(host: EngineHost, reporter: Reporter) -> Iterator[EngineHost]:
    try:
        yield host
    finally:
        host.stop()
        reporter.loading_ended()


@contextmanager
def until_stopped() -> Iterator[None]:
    """For what runs until it is told to stop, which is then no failure."""
    interrupt_on_stop_signals()
    with contextlib.suppress(KeyboardInterrupt):
        yield


def generate(host: EngineHost, request: GenerationRequest, echo: bool) -> tuple[str, Finished]:
    texts = []
    for event in host.generate(request):
        raise_if_failed(event)
        match event:
            case Text(_, text):
                texts.append(text)
                if echo:
                    write_reply(text)
            case Finished():
                return "".join(texts), event
    raise AssertionError("every request has a last event")


def _name_silent_workers(host: EngineHost, endpoints: tuple[str, ...], reporter: Reporter) -> None:
    """A stalled worker looks like a slow one, and may not be probed, so we only say so."""
    was_silent = False
    while not wait([host.ended], timeout=1).done:
        silent = host.silent_s > _LONG_SILENCE_S
        if silent and not was_silent:
            notice = (
                f"Nothing has come back for {_LONG_SILENCE_S} seconds. Unless a long prompt is "
                f"being read, check the worker at {' and '.join(endpoints)}."
            )
            reporter.notices([notice])
        was_silent = silent


def _raise_priority() -> None:
    """Children get it from us."""
    try:
        if sys.platform == "win32":
            psutil.Process().nice(psutil.HIGH_PRIORITY_CLASS)
        else:
            psutil.Process().nice(_HIGH_NICENESS)
    except psutil.AccessDenied:
        show_notices(["highpriority needs administrator rights, so the priority stays normal."])
