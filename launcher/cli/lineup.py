"""From settings to what the server runs."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from launcher.cli import files, server_files
from launcher.cli.console.reporter import Reporter
from launcher.cli.engine import engine_starter
from launcher.models.facts import facts_of, parameters_text
from launcher.models.reading import read_layout
from launcher.settings.options import admin, server, text
from launcher.settings.values import Settings
from launcher.units import MIB
from runtime.api.options import AdminOptions, Lineup, ServerOptions, model_name
from runtime.errors import PannierError

_UNCHOSEN_QUEUE = 256


def lineup_of(settings: Settings, model_path: Path, reporter: Reporter, source: Path) -> Lineup:
    options = server_options(settings, model_path, reporter.notices)
    return Lineup(source, model_path, options, engine_starter(settings, model_path, reporter))


def server_options(
    settings: Settings, model_path: Path, notify: server_files.Notify
) -> ServerOptions:
    queue = settings[server.QUEUE]
    waiting = {0: 0, 1: 10}.get(queue, queue - 1)
    request_fields = settings[text.REQUEST_DEFAULTS]
    chose_reply_length = settings.is_chosen(text.DEFAULT_REPLY)
    return ServerOptions(
        model_name=model_name(model_path),
        host=settings[server.HOST],
        port=settings[server.PORT],
        max_request_bytes=settings[server.MAX_REQUEST] * MIB,
        max_waiting_requests=waiting if settings.is_chosen(server.QUEUE) else _UNCHOSEN_QUEUE,
        password=settings[server.PASSWORD] or "",
        certificate=files.certificate(settings),
        allowed_hosts=settings[server.ALLOWED_HOSTS],
        default_reply_tokens=settings[text.DEFAULT_REPLY] if chose_reply_length else None,
        max_reply_tokens=max(settings[text.REPLY_LIMIT], 0) or None,
        request_defaults=request_fields,
        request_overrides=request_fields if settings[text.OVERWRITE_REQUESTS] else {},
        chat=files.chat_options(settings, notify),
        least_gap_s=settings[server.RATE_LIMIT],
        guidance=settings[text.GUIDANCE],
        model_facts=cache(lambda: _facts(model_path)),
        quiet=settings[server.QUIET],
        preloaded_story=server_files.preloaded_story(settings, notify),
        story_slots_path=server_files.story_slots_path(settings, notify),
        admin=_admin_options(settings),
    )


def _admin_options(settings: Settings) -> AdminOptions:
    router = settings[admin.ROUTER] or settings[admin.AUTOSWAP]
    return AdminOptions(
        enabled=settings[admin.ADMIN] or router,
        password=settings[admin.PASSWORD] or "",
        router=router,
        unload_after_s=max(settings[admin.UNLOAD_AFTER], 0),
        swap_patience_s=max(settings[admin.SWAP_PATIENCE], 0),
    )


def _facts(model_path: Path) -> Mapping[str, object]:
    try:
        facts = facts_of(read_layout(model_path))
    except PannierError:
        # The file may go while the loaded model runs on.
        return {}
    return facts | {"parameters": parameters_text(facts["parameters"]).replace(" ", "")}
