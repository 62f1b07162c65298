"""The configs and models that a running server may swap to."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from launcher.cli import files
from launcher.cli.console.reporter import Reporter
from launcher.cli.lineup import lineup_of
from launcher.launching.model_files import find_model
from launcher.models.starter import is_starter
from launcher.settings.config_file import read_config_file
from launcher.settings.option import Option
from launcher.settings.options import admin
from launcher.settings.options.companions import EMBEDDER
from launcher.settings.options.text import MODEL
from launcher.settings.paths import MissingFile, as_path, find_setting
from launcher.settings.swapping import swapped_settings
from launcher.settings.values import Settings
from runtime.api.options import INITIAL_MODEL, Lineup, model_name
from runtime.errors import BadRequest, PannierError, UsageError
from runtime.host.engine_host import EngineHost
from runtime.long_paths import openable, resolved

_CONFIG_SUFFIXES = (".kcpps", ".kcppt")
_SUFFIXES = (*_CONFIG_SUFFIXES, ".gguf")
# Neither can be run.
_PROJECTOR_OR_LATER_PART = re.compile(r"mmproj.*\.gguf|-(?!00001)\d{5}-of-\d{5}\.gguf", re.I)


class FolderShelf:
    """A name counts only if the listing holds it, so none can lead out of the folder."""

    def __init__(self, settings: Settings, initial: Lineup, reporter: Reporter) -> None:
        self._settings = settings
        self._initial = initial
        self._reporter = reporter
        self._folder = initial.source.parent
        # Clients send back the name that a reply has given them.
        self._reported: dict[str, str] = {}
        if initial.options.admin.enabled:
            self._folder = _folder_of(settings, reporter) or self._folder
            if settings[admin.BASE_CONFIG] and not self._own_file(admin.BASE_CONFIG):
                reporter.notices(
                    ["The baseconfig was not found, so no swap will work. Correct it."]
                )

    def names(self) -> list[str]:
        unrunnable = (self._own_file(admin.BASE_CONFIG), self._own_file(EMBEDDER))
        names = (x for x in _runnable(self._folder, depth=1) if self._folder / x not in unrunnable)
        return sorted(names, key=str.lower)

    def open(self, name: str, base_name: str = "") -> Lineup:
        if name == INITIAL_MODEL:
            return self._initial
        path = self._listed(name, "filename")
        base = self._listed(base_name, "baseconfig") if base_name else None
        if not base and (typed := self._settings[admin.BASE_CONFIG]):
            base = find_setting(self._settings.search_path, typed, admin.BASE_CONFIG.key)
        settings = swapped_settings(
            self._settings,
            read_config_file(base) if base else None,
            read_config_file(path) if name.lower().endswith(_CONFIG_SUFFIXES) else path,
        )
        if not settings[MODEL]:
            raise UsageError(f"{path.name} names no text model.", "Choose another file.")
        self._reporter.notices(settings.notices)
        # Requests are held meanwhile, and any client may ask a router for a swap.
        if not (model_path := find_model(settings)) and is_starter(settings[MODEL]):
            model_path = files.model_path(settings)
        if not model_path:
            raise UsageError(
                f"The model of {path.name} has not been downloaded, and a swap does not do that.",
                f"Run pannier pull {path.name} first.",
            )
        lineup = lineup_of(settings, model_path, self._reporter, path)
        # By now the server has imported it, which is too slow for a start.
        from runtime.api.request_defaults import check_request_defaults

        check_request_defaults(lineup.options)
        self._reported[lineup.options.model_name] = name
        return lineup

    def routed(self, asked_for: str, current: Lineup) -> Lineup | None:
        if asked_for == current.options.model_name:
            return None
        if asked_for in (INITIAL_MODEL, self._initial.options.model_name):
            return None if current is self._initial else self._initial
        if not (name := self._reported.get(asked_for) or self._meant_by(asked_for)):
            return None
        path = self._folder / name
        if resolved(path) == resolved(current.source):
            return None
        if resolved(path) == resolved(self._initial.source):
            return self._initial
        try:
            return self.open(name)
        except PannierError as error:
            raise BadRequest("model", f"{name} cannot run. {error.cause}", error.remedy) from None

    def running(self, lineup: Lineup, host: EngineHost) -> None:
        self._reporter.swapped(lineup.model_path, host)

    def failed(self, lineup: Lineup, error: PannierError) -> None:
        self._reporter.notices([f"{lineup.source.name} was not loaded. {error}"])

    def unloaded(self, lineup: Lineup, for_good: bool) -> None:
        self._reporter.unloaded(lineup.model_path, for_good)

    def _own_file(self, option: Option[str]) -> Path | None:
        try:
            return find_setting(self._settings.search_path, self._settings[option], option.key)
        except MissingFile:
            return None

    def _meant_by(self, asked_for: str) -> str | None:
        """Clients send names such as gpt-4 whatever is served, which mean the current model."""
        wanted, names = asked_for.removesuffix(":latest"), self.names()
        if wanted.lower().endswith(_SUFFIXES):
            self._listed(wanted, "model")
            return wanted
        # A config says more than the model of the same name.
        for name in sorted(names, key=lambda name: name.lower().endswith(".gguf")):
            path = Path(name)
            short = (path.with_suffix("").as_posix(), path.stem, model_name(path))
            if wanted.lower() in map(str.lower, short):
                return name
        return None

    def _listed(self, name: str, field: str) -> Path:
        # KoboldCpp on Windows lists names with backslashes, and clients remember those.
        if (name := name.replace("\\", "/")) not in self.names():
            raise BadRequest(
                field,
                "names no config or model in the folder of --admindir.",
                "/api/admin/list_options lists them.",
            )
        return openable(self._folder / name)


def _folder_of(settings: Settings, reporter: Reporter) -> Path | None:
    if not (typed := settings[admin.FOLDER]):
        return None
    starts = [Path(), *([settings.config_path.parent] if settings.config_path else [])]
    places = [(start / as_path(typed)).absolute() for start in starts]
    if not (found := next(filter(os.path.isdir, places), None)):
        reporter.notices(
            [
                f"The admindir {typed} is not a folder here, so there is nothing to swap to. "
                "Correct it."
            ]
        )
    return found or places[0]


def _runnable(folder: Path, depth: int) -> Iterator[str]:
    _, folders, names = next(os.walk(folder), ("", [], []))
    for name in names:
        if name.lower().endswith(_SUFFIXES) and not _PROJECTOR_OR_LATER_PART.search(name):
            yield name
    for inner in folders if depth else ():
        yield from (f"{inner}/{name}" for name in _runnable(folder / inner, depth - 1))
