"""Opens the configs and models that a running server is asked for."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Protocol

from launcher.launching.budget import MemoryBudget
from launcher.launching.client_pulls import AsPullProgress, ClientPulls
from launcher.launching.fetching import fetch_companions, fetch_model
from launcher.launching.file_facts import file_facts
from launcher.launching.model_config import has_admin_routes, model_config, swap_options
from launcher.launching.model_files import find_gguf, find_model, yet_to_download
from launcher.launching.namesakes import check_namesakes, unchecked_namesakes
from launcher.launching.requests import names_a_model
from launcher.launching.residents import Listed, Observer
from launcher.launching.swappable import SUFFIXES, Library, Swappable, in_folder
from launcher.models.modelfile import Modelfile, read_modelfile
from launcher.models.starter import is_starter
from launcher.settings.config_file import read_config_file
from launcher.settings.option import Option
from launcher.settings.options import BY_KEY, admin
from launcher.settings.options.companions import EMBEDDER, PROJECTOR, RERANKER
from launcher.settings.options.server import NO_MODEL, STORY_SLOTS
from launcher.settings.options.speech import VOICE, VOICE_PROJECTOR, WHISPER_MODEL
from launcher.settings.options.text import CONTEXT, MODEL, REQUEST_DEFAULTS
from launcher.settings.paths import MissingFile, as_path, download_folder, find_setting
from launcher.settings.swapping import swapped_settings
from launcher.settings.values import Settings
from runtime.errors import BadRequest, PannierError, UsageError
from runtime.host.engine_host import EngineHost
from runtime.long_paths import resolved
from runtime.roles import ROLES, TEXT
from runtime.serving.config import (
    INITIAL_MODEL,
    Footprint,
    ListedModel,
    ModelConfig,
    ModelFacts,
    PullProgress,
    ResidentConfig,
    UnloadReason,
    normal_name,
)
from runtime.serving.errors import NotListed

_LEAST_CONTEXT_TOKENS = 256


class ServerObserver(Observer, Protocol):
    def model_path(self, settings: Settings) -> Path | None:
        """It downloads what is missing."""

    def swapped(self, resident: ResidentConfig, host: EngineHost) -> None: ...
    def load_failed(self, name: str, error: PannierError) -> None: ...
    def unloaded(self, resident: ResidentConfig, why: UnloadReason) -> None: ...


class FileModelSource:
    def __init__(self, settings: Settings, observer: ServerObserver) -> None:
        self._settings = settings
        self._observer = observer
        self._budget = MemoryBudget()
        model_path = observer.model_path(settings)
        source = settings.config_path or model_path
        self.initial = model_config(settings, model_path, source, observer, self._budget)
        # None is the library.
        self._folder = source.parent if source and model_path else None
        self._library = Library([*filter(None, [download_folder(settings.search_path)])])
        # Clients send back the name that a reply has given them.
        self._reported: dict[str, str] = {}
        if has_admin_routes(settings):
            self._folder = self._admin_folder() or self._folder
            if settings[admin.BASE_CONFIG] and not self._own_file(admin.BASE_CONFIG):
                observer.notices(
                    ["The baseconfig was not found, so no swap will work. Correct it."]
                )
        self._pulls = ClientPulls(self._folder)
        self._is_router = swap_options(settings).router
        self.initial = self._with_listed_names(self.initial)
        self._aliases = swap_options(settings).aliases
        observer.notices(
            f"The alias {alias} stands for {target}, and this server has no such model. "
            "Correct --alias."
            for alias, target in self._aliases.items()
            if not self._is_here(target)
        )

    def notices(self, notices: Iterable[str]) -> None:
        self._observer.notices(notices)

    def names(self) -> list[str]:
        return [*self._files()]

    def listing(self) -> list[ListedModel]:
        listed = ((name, file, self._facts(file)) for name, file in self._files().items())
        return [ListedModel(name, facts, x.aliases()) for name, x, facts in listed if facts]

    def locate(self, asked_for: str) -> str | None:
        files, wanted = self._files(), asked_for.removesuffix(":latest")
        if (reported := self._reported.get(asked_for, asked_for)) in files:
            return reported
        if pulled := self._pulls.listed_name(asked_for, files):
            return pulled
        if self._folder and wanted.lower().endswith(SUFFIXES):
            self._listed(wanted, "model")
            return wanted
        # A config says more than the model of the same name.
        configs_first = sorted(files, key=lambda name: not files[name].is_config)
        wanted = normal_name(wanted)
        by_name = (x for x in configs_first if wanted in files[x].other_names)
        by_alias = (x for x in files if wanted in map(normal_name, files[x].aliases()))
        return next(chain(by_name, by_alias), None)

    def path_of(self, name: str) -> Path:
        return self._listed(name, "model").source

    def open(self, name: str, base_name: str = "") -> ModelConfig:
        if name == INITIAL_MODEL:
            return self.initial
        file = self._listed(name, "filename")
        settings = self._settings_named(name, base_name)
        modelfile = read_modelfile(file.found) if file.found else Modelfile()
        settings = _with_parameters(settings, modelfile.parameters)
        if not names_a_model(settings):
            raise UsageError(f"{file.path.name} names no text model.", "Choose another file.")
        self._observer.notices(settings.notices)
        model_path = self._model_path(settings, file.path) if settings[MODEL] else None
        config = model_config(
            settings,
            model_path,
            file.source,
            self._observer,
            self._budget,
            Listed(name, in_library=bool(file.found)),
        )
        options = replace(config.options, system_prompt=modelfile.system)
        config = replace(config, name=name, options=options, aliases=file.aliases())
        # By now the server has imported it, which is too slow for a start.
        from runtime.api.request_defaults import check_request_defaults

        check_request_defaults(config.options)
        self._reported[config.residents[-1].name] = name
        if self._is_router:
            return self._with_listed_names(config, name)
        return self._with_first_encoders(config)

    def lacks_downloads(self, name: str, base_name: str) -> bool:
        if name == INITIAL_MODEL:
            return False
        settings = self._settings_named(name, base_name)
        return bool(yet_to_download(settings) or unchecked_namesakes(settings))

    def download(self, name: str, base_name: str, report: Callable[[PullProgress], None]) -> None:
        self.notices([f"The files of {name} are being fetched. The swap follows."])
        settings, progress = (
            self._settings_named(name, base_name),
            AsPullProgress(report, self.notices),
        )
        check_namesakes(settings, progress)
        if settings[MODEL] and not find_model(settings):
            fetch_model(settings, progress)
        fetch_companions(settings, progress)

    def chosen_contexts(self) -> dict[str, int]:
        """In tokens, by listed name, of the models whose context is not left to the planner."""
        chosen = {}
        for name, file in self._files().items():
            with contextlib.suppress(PannierError):
                modelfile = read_modelfile(file.found) if file.found else Modelfile()
                settings = _with_parameters(self._settings_of(file, None), modelfile.parameters)
                if settings.is_chosen(CONTEXT):
                    chosen[name] = settings[CONTEXT]
        return chosen

    def pull(self, name: str, report: Callable[[PullProgress], None]) -> None:
        name = self._aliases.get(normal_name(name), name)
        if self._means_initial(name):
            return
        # Clients pull a model before they use it, and it may be one of Ollama's own store.
        with contextlib.suppress(BadRequest):
            if not self._pulls.listed_name(name, self._files()) and self.locate(name):
                return
        self._pulls.pull(name, swapped_settings(self._settings, None, Path()), report)

    def spare_ram_bytes(self) -> int:
        return self._budget.spare_ram_bytes()

    def footprint(self, resident: ResidentConfig) -> Footprint:
        return self._budget.footprint(resident.key)

    def loaded(self, resident: ResidentConfig, host: EngineHost) -> None:
        self._observer.swapped(resident, host)

    def failed(self, name: str, error: PannierError) -> None:
        self._observer.load_failed(name, error)

    def unloaded(self, resident: ResidentConfig, why: UnloadReason) -> None:
        self._observer.unloaded(resident, why)

    def _means_initial(self, name: str) -> bool:
        initial = self.initial
        return name in ("", INITIAL_MODEL) or any(
            initial.is_called(name, each) for each in initial.residents
        )

    def _is_here(self, name: str) -> bool:
        try:
            can_swap = has_admin_routes(self._settings)
            return self._means_initial(name) or (can_swap and bool(self.locate(name)))
        except NotListed:
            return False

    def _with_first_encoders(self, config: ModelConfig) -> ModelConfig:
        """The very same ones, so that they go on answering, and their vectors stay comparable."""
        kept = [x for x in self.initial.residents if x.role is not TEXT]
        by_role = {each.role: each for each in (*kept, *config.residents)}
        return replace(config, residents=tuple(by_role[x] for x in ROLES if x in by_role))

    def _with_listed_names(self, config: ModelConfig, name: str = "") -> ModelConfig:
        if not (self._is_router and config.residents):
            return config
        *others, main = config.residents
        files = self._files() if others or not name else {}
        names = {resolved(file.source): each for each, file in reversed([*files.items()])}
        name = name or names.get(resolved(config.source or main.path), "")
        others = [replace(x, listed_as=names.get(resolved(x.path), "")) for x in others]
        if not name and (own := names.get(resolved(main.path))):
            # The config is not on offer, so it stands in for its model's file, which is.
            residents = (*others, replace(main, listed_as=own))
            return replace(config, source=files[own].source, residents=residents)
        residents = (*others, replace(main, listed_as=name))
        return replace(config, name=name or config.name, residents=residents)

    def _files(self) -> Mapping[str, Swappable]:
        if not self._folder:
            return self._library.files()
        own = [
            self._own_file(option)
            for option in (admin.BASE_CONFIG, EMBEDDER, RERANKER, VOICE, VOICE_PROJECTOR)
        ]
        pulled = self._pulls.among(self._library.files()) if self._pulls.paths() else {}
        return {**in_folder(self._folder, apart_from=own), **pulled}

    def _settings_named(self, name: str, base_name: str) -> Settings:
        file = self._listed(name, "filename")
        base = self._listed(base_name, "baseconfig").path if base_name else None
        return self._settings_of(file, base)

    def _settings_of(self, file: Swappable, base: Path | None) -> Settings:
        if not base and (typed := self._settings[admin.BASE_CONFIG]):
            base = find_setting(self._settings.search_path, typed, admin.BASE_CONFIG.key)
        settings = swapped_settings(
            # The start's file of stories is taken as it was found then, and not looked for again.
            self._settings.without(STORY_SLOTS),
            read_config_file(base) if base else None,
            read_config_file(file.path) if file.is_config else file.path,
        ).without(NO_MODEL)
        if file.found and file.found.projector:
            settings = settings.with_value(PROJECTOR, file.found.projector)
        role = None if file.is_config else (file.facts or file_facts(file.path)).role
        if role and role is not TEXT:
            settings = settings.without(MODEL, EMBEDDER, RERANKER, WHISPER_MODEL, VOICE)
            return settings.with_value(BY_KEY[role.option_key], str(file.path))
        return settings

    def _model_path(self, settings: Settings, source: Path) -> Path:
        # Requests are held meanwhile, and any client may ask a router for a swap.
        if not (path := find_model(settings)) and is_starter(settings[MODEL]):
            path = self._observer.model_path(settings)
        if not path:
            raise UsageError(
                f"The model of {source.name} has not been downloaded, and a request cannot start a "
                "download.",
                f"Run pannier pull {source.name} first, or swap to it by the admin route.",
            )
        return path

    def _facts(self, file: Swappable) -> ModelFacts | None:
        """None for a config that names no model, and for a damaged file of the library."""
        if file.facts:
            return file.facts if file.facts.role else None
        if not file.is_config:
            return file_facts(file.path)
        with contextlib.suppress(PannierError):
            settings = self._settings_of(file, None)
            for role in reversed(ROLES):
                option = MODEL if role is TEXT else BY_KEY[role.option_key]
                if typed := settings[option]:
                    facts = file_facts(find_gguf(settings, typed, role.option_key))
                    return replace(facts, role=role, has_projector=bool(settings[PROJECTOR]))
            return None
        return ModelFacts()

    def _own_file(self, option: Option[str]) -> Path | None:
        try:
            return find_setting(self._settings.search_path, self._settings[option], option.key)
        except MissingFile:
            return None

    def _listed(self, name: str, field: str) -> Swappable:
        # KoboldCpp on Windows lists names with backslashes, and clients remember those.
        if file := self._files().get(name.replace("\\", "/")):
            return file
        where = (
            "config or model in the folder of --admindir"
            if self._folder
            else "model of the library"
        )
        raise NotListed(field, f"names no {where}.", "/api/admin/list_options lists them.")

    def _admin_folder(self) -> Path | None:
        settings = self._settings
        if not (typed := settings[admin.FOLDER]):
            return None
        starts = [Path(), *([settings.config_path.parent] if settings.config_path else [])]
        places = [(start / as_path(typed)).absolute() for start in starts]
        if not (found := next(filter(os.path.isdir, places), None)):
            notice = f"The admindir {typed} is not a folder here, so there is nothing to swap to."
            self._observer.notices([f"{notice} Correct it."])
        return found or places[0]


def _with_parameters(settings: Settings, parameters: dict[str, object]) -> Settings:
    """Those of a Modelfile, for whatever the user has not set."""
    if not parameters:
        return settings
    # By now the server has imported it, which is too slow for a start.
    from runtime.api.ollama.fields import as_request_fields

    tokens = parameters.get("num_ctx")
    if isinstance(tokens, int) and tokens > 0 and not settings.is_chosen(CONTEXT):
        settings = settings.with_value(CONTEXT, max(tokens, _LEAST_CONTEXT_TOKENS))
    defaults = as_request_fields(parameters)
    if "stop" in defaults:
        # Every dialect knows it by this name.
        defaults["stop_sequence"] = defaults.pop("stop")
    return settings.with_value(REQUEST_DEFAULTS, defaults | dict(settings[REQUEST_DEFAULTS]))
