"""Starts the engines for any command or way of running."""

import contextlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from launcher.cli.console.reporter import Reporter
from launcher.cli.console.terminal import write_reply
from launcher.cli.files import served_model_path
from launcher.launching.budget import MemoryBudget
from launcher.launching.residents import Residents
from launcher.models.recommended_speech import RECOMMENDED
from launcher.settings.options import BY_KEY, MODEL_OPTIONS
from launcher.settings.options.server import NO_MODEL
from launcher.settings.options.speech import VOICE_PROJECTOR
from launcher.settings.values import Settings
from runtime.host.engine_host import EngineHost, raise_if_failed
from runtime.interrupts import interrupt_on_stop_signals
from runtime.protocol import Finished, GenerationRequest, Text
from runtime.roles import SPEECH, Role
from runtime.serving.config import ResidentConfig


@contextmanager
def running_engine(settings: Settings, model_path: Path) -> Iterator[EngineHost]:
    """The text model alone, for a way of running that has no clients."""
    reporter = Reporter(settings)
    text_model = Residents(settings, reporter, MemoryBudget()).text(model_path)
    with started([text_model], reporter) as (host,):
        yield host


@contextmanager
def running_small_engine(settings: Settings, role: Role) -> Iterator[EngineHost]:
    """That role's model alone, and the recommended one if none is named. It may be downloaded."""
    option = BY_KEY[role.option_key]
    kept = (option, VOICE_PROJECTOR) if role is SPEECH else (option,)
    settings = settings.without(NO_MODEL, *(x for x in MODEL_OPTIONS if x not in kept))
    settings = settings.with_value(option, settings[option] or RECOMMENDED)
    served_model_path(settings)
    reporter = Reporter(settings)
    residents = Residents(settings, reporter, MemoryBudget()).others(has_text_model=False)
    with started(residents, reporter) as (host,):
        yield host


@contextmanager
def started(residents: Sequence[ResidentConfig], reporter: Reporter) -> Iterator[list[EngineHost]]:
    with contextlib.ExitStack() as stack:
        stack.callback(reporter.loading_ended)
        hosts = []
        for resident in residents:
            hosts.append(host := resident.start(None))
            stack.callback(host.stop)
        yield hosts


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
