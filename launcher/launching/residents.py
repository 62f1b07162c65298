"""From settings to residents that can be started, each in a process of its own."""

import sys
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Protocol

import psutil

from launcher.hardware.workers import worker_endpoints
from launcher.launching.budget import MemoryBudget
from launcher.launching.file_facts import file_facts
from launcher.launching.loader import LoadObserver, ModelLoader
from launcher.launching.options import load_options
from launcher.launching.requests import lone_text_request, small_requests
from launcher.launching.swappable import CONFIG_SUFFIXES
from launcher.models.checks import check_text_model
from launcher.models.reading import read_layout
from launcher.models.small_models import read_small_model
from launcher.planning.request import ResidentRequest
from launcher.planning.spec import as_loaded
from launcher.settings.options import hardware, server
from launcher.settings.values import Settings
from runtime.host.engine_host import EngineHost, HostObserver
from runtime.long_paths import resolved
from runtime.serving.config import Eviction, ResidentConfig, model_name

_HIGH_NICENESS = -10
_LONG_SILENCE_S = 20


class Observer(LoadObserver, HostObserver, Protocol):
    pass


@dataclass(frozen=True)
class Listed:
    """How a running server lists the file that they come from."""

    name: str
    in_library: bool

    def title_of(self, path: Path) -> str:
        is_config = self.name.lower().endswith(CONFIG_SUFFIXES)
        return f"{path.name} ({self.name})" if is_config else self.name


class Residents:
    """Their files are checked at once. A later start reads them again: they may be others."""

    def __init__(
        self,
        settings: Settings,
        observer: Observer,
        budget: MemoryBudget,
        listed: Listed | None = None,
    ) -> None:
        self._listed = listed
        self._settings = settings
        self._observer = observer
        self._budget = budget

    def text(self, path: Path) -> ResidentConfig:
        def read() -> ResidentRequest:
            model = read_layout(path)
            check_text_model(as_loaded(load_options(self._settings).model, model))
            return lone_text_request(self._settings, model, self._observer.notices)

        first = read()
        key = _library_key(first) if self._listed and self._listed.in_library else object()
        return self._config(first, read, key, self._listed)

    def others(self, has_text_model: bool) -> list[ResidentConfig]:
        """Where they are all that is to run, none can be left out."""
        is_optional = has_text_model or self._settings[server.NO_MODEL]
        requests = small_requests(self._settings, self._observer.notices if is_optional else None)
        listed = None if has_text_model else self._listed
        return [self._config(x, partial(_read_again, x), _encoder_key(x), listed) for x in requests]

    def _config(
        self,
        first: ResidentRequest,
        read: Callable[[], ResidentRequest],
        key: Hashable,
        listed: Listed | None,
    ) -> ResidentConfig:
        unused, path, observer = [first], first.model.path, self._observer
        title = listed.title_of(path) if listed else path.name
        name = listed.name if listed and listed.in_library else model_name(path)
        workers = first.options.engine.workers

        def start(eviction: Eviction | None) -> EngineHost:
            if self._settings[hardware.HIGH_PRIORITY]:
                _raise_priority(observer)
            request, endpoints = unused.pop() if unused else read(), worker_endpoints(workers)
            share = self._budget.new_share(key, eviction)
            host = share.host = EngineHost(
                ModelLoader(replace(request, name=title), observer, share),
                observer,
                self._settings[hardware.STALL_TIMEOUT],
            )
            if endpoints:
                threading.Thread(
                    target=_name_silent_workers, args=(host, endpoints, observer), daemon=True
                ).start()
            return host.start()

        facts = cache(partial(file_facts, path))
        return ResidentConfig(first.role, name, title, path, key, facts, start, bool(workers))


def _read_again(request: ResidentRequest) -> ResidentRequest:
    return replace(request, model=read_small_model(request.model.path, request.role))


def _library_key(request: ResidentRequest) -> Hashable:
    """Variants that differ only in their prompts and samplers share a process."""
    path, projector = request.model.path, request.companions.projector
    return (
        resolved(path),
        path.stat().st_mtime_ns,
        projector and projector.path,
        repr(request.options),
    )


def _encoder_key(request: ResidentRequest) -> Hashable:
    """A swap between two configs with the same embedder leaves that serving."""
    path, options = request.model.path, request.options
    context_tokens = options.encoder.context_tokens or options.context.tokens
    return request.role, path, path.stat().st_mtime_ns, options.encoder.on_gpu, context_tokens


def _name_silent_workers(host: EngineHost, endpoints: tuple[str, ...], observer: Observer) -> None:
    """A stalled worker looks like a slow one, and may not be probed, so we only say so."""
    was_silent = False
    while not wait([host.ended], timeout=1).done:
        silent = host.silent_s > _LONG_SILENCE_S
        if silent and not was_silent:
            notice = (
                f"Nothing has come back for {_LONG_SILENCE_S} seconds. Unless a long prompt is "
                f"being read, check the worker at {' and '.join(endpoints)}."
            )
            observer.notices([notice])
        was_silent = silent


def _raise_priority(observer: Observer) -> None:
    """Children get it from us."""
    try:
        if sys.platform == "win32":
            psutil.Process().nice(psutil.HIGH_PRIORITY_CLASS)
        else:
            psutil.Process().nice(_HIGH_NICENESS)
    except psutil.AccessDenied:
        observer.notices(["highpriority needs administrator rights, so the priority stays normal."])
