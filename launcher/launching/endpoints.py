"""What a client must be told of a server: of one that runs, or of one that settings describe."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from launcher.connecting.endpoint import Endpoint, Model
from launcher.connecting.instruct_templates import instruct_template
from launcher.launching.model_config import server_options, swap_options
from launcher.launching.model_files import NotDownloaded, find_gguf, find_model
from launcher.launching.model_source import FileModelSource
from launcher.launching.requests import can_serve
from launcher.models.reading import read_layout
from launcher.models.starter import is_starter, starter_path
from launcher.network import EVERY_INTERFACE
from launcher.planning.inputs import MOST_AUTOMATIC_CONTEXT, context_range
from launcher.planning.options import ContextOptions
from launcher.settings.options import BY_KEY, companions, server, text
from launcher.settings.paths import MissingFile
from launcher.settings.values import Settings
from runtime.api.options import ServerOptions
from runtime.errors import UsageError
from runtime.roles import ROLES, TEXT
from runtime.serving.config import INITIAL_MODEL, model_name

if TYPE_CHECKING:
    from runtime.serving.listing import OfferedModel
    from runtime.serving.manager import ModelManager


def planned_endpoint(settings: Settings) -> Endpoint:
    """It downloads nothing, and starts no engine."""
    if not can_serve(settings):
        raise UsageError("These settings name no model.", "Choose one, or start a server first.")
    if not (port := settings[server.PORT]):
        raise UsageError(
            "With port 0, the address is not known until the server runs.",
            "Start it first, or set --port.",
        )
    host = "127.0.0.1" if settings[server.HOST] in EVERY_INTERFACE else settings[server.HOST]
    scheme = "https" if settings[server.CERTIFICATE] else "http"
    url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
    endpoint = _bare_endpoint(settings, server_options(settings), url)
    return replace(endpoint, models=(*_named(settings),), is_running=False)


def endpoint_reader(
    settings: Settings,
    options: ServerOptions,
    url: str,
    source: FileModelSource,
    manager: "ModelManager",
) -> Callable[[], Endpoint | None]:
    """Made on the event loop, for another thread."""
    from runtime.serving.listing import offered_models

    loop = asyncio.get_running_loop()

    def read() -> Endpoint | None:
        if loop.is_closed():
            return None
        try:
            offered = asyncio.run_coroutine_threadsafe(offered_models(manager), loop).result()
        except CancelledError:
            return None
        return replace(
            _bare_endpoint(settings, options, url),
            models=_served_models(
                offered, source.chosen_contexts() if manager.options.router else {}
            ),
            max_reply_tokens=manager.current.options.max_reply_tokens,
        )

    return read


def _bare_endpoint(settings: Settings, options: ServerOptions, url: str) -> Endpoint:
    pair = (options.certificate.chain, options.certificate.key) if options.certificate else ()
    return Endpoint(
        url,
        options.host,
        protected=bool(options.password),
        models=(),
        certificate=tuple(str(path.absolute()) for path in pair),
        max_reply_tokens=max(settings[text.REPLY_LIMIT], 0) or None,
        router=swap_options(settings).router,
    )


def _served_models(offered: "list[OfferedModel]", chosen: dict[str, int]) -> tuple[Model, ...]:
    models = []
    for each in offered:
        if not each.role:
            continue
        info = each.resident.info if each.resident else None
        tokens = info.context_tokens if info else chosen.get(each.name)
        has_vision = each.config.options.has_projector if each.config else each.facts.has_projector
        models.append(
            Model(
                each.name,
                each.role.name,
                tokens or MOST_AUTOMATIC_CONTEXT,
                context_is_automatic=not tokens,
                has_vision=has_vision and each.role is TEXT,
                aliases=each.aliases,
                instruct_template=instruct_template(info.chat_template if info else ""),
            )
        )
    return tuple(models)


def _named(settings: Settings) -> Iterator[Model]:
    if settings[text.MODEL]:
        path = find_model(settings)
        chosen = settings[text.CONTEXT] if settings.is_chosen(text.CONTEXT) else None
        layout = read_layout(path) if path else None
        most = context_range(ContextOptions(), layout)[1] if layout else None
        template = layout.metadata.get("tokenizer.chat_template", "") if layout else ""
        aliases = swap_options(settings).aliases
        yield Model(
            model_name(path or _starter_or_error(settings)),
            TEXT.name,
            chosen or most or MOST_AUTOMATIC_CONTEXT,
            context_is_automatic=not chosen,
            has_vision=bool(settings[companions.PROJECTOR]),
            aliases=tuple(x for x, target in aliases.items() if target in ("", INITIAL_MODEL)),
            instruct_template=instruct_template(str(template)),
        )
    for role in ROLES:
        if role is not TEXT and (typed := settings[BY_KEY[role.option_key]]):
            try:
                name = model_name(find_gguf(settings, typed, role.option_key))
            except NotDownloaded:
                raise
            except MissingFile:
                # A server leaves it out too.
                continue
            yield Model(name, role.name, 0)


def _starter_or_error(settings: Settings) -> Path:
    """Of models that are yet to be downloaded, only the starter's name is known."""
    if not is_starter(settings[text.MODEL]):
        find_gguf(settings, settings[text.MODEL], "model")
    return starter_path()
