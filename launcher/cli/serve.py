"""`pannier MODEL`: the HTTP server."""

import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from launcher.browser import open_in_browser
from launcher.cli import files, server_files
from launcher.cli.engine import running_engine, until_stopped
from launcher.cli.reporter import Reporter
from launcher.cli.terminal import show_notices
from launcher.models.facts import facts_of, parameters_text
from launcher.models.reading import read_layout
from launcher.settings.options import server, text
from launcher.settings.values import Settings
from launcher.units import MIB
from runtime.api.listener import listen, local_url
from runtime.api.options import ServerOptions
from runtime.errors import PannierError

_UNCHOSEN_QUEUE = 256


@until_stopped()
def serve(settings: Settings, reporter: Reporter | None = None) -> None:
    reporter = reporter or Reporter(settings, log_requests=True)
    model_path = files.model_path(settings, reporter.fetch_starter)
    options = server_options(settings, model_path, reporter.notices)
    # A KeyboardInterrupt in the middle of an import can get lost, or come out as another error.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with (
        listen(options.host, options.port) as listener,
        running_engine(settings, model_path, reporter) as host,
    ):
        # Imported only now, while the engine loads.
        from runtime.api import server as http_server

        url = local_url(listener, secure=bool(options.certificate))

        def on_ready() -> None:
            reporter.serving(host, url, _ready_line(settings, url))
            _start_companions(settings, url)

        http_server.serve(host, listener, options, on_ready, stop)


def server_options(
    settings: Settings, model_path: Path, notify: server_files.Notify
) -> ServerOptions:
    queue = settings[server.QUEUE]
    waiting = {0: 0, 1: 10}.get(queue, queue - 1)
    request_fields = settings[text.REQUEST_DEFAULTS]
    chose_reply_length = settings.is_chosen(text.DEFAULT_REPLY)
    return ServerOptions(
        model_name=f"koboldcpp/{re.sub(r'[^A-Za-z0-9._-]', '', model_path.stem)}",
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
    )


def _facts(model_path: Path) -> Mapping[str, object]:
    try:
        facts = facts_of(read_layout(model_path))
    except PannierError:
        # The file may go while the loaded model runs on.
        return {}
    return facts | {"parameters": parameters_text(facts["parameters"]).replace(" ", "")}


def _ready_line(settings: Settings, url: str) -> str:
    body = '{"prompt": "Once upon a time", "max_length": 40}'
    quoted = '"' + body.replace('"', '\\"') + '"' if os.name == "nt" else f"'{body}'"
    password = ' -H "Authorization: Bearer PASSWORD"' if settings[server.PASSWORD] else ""
    return f"Ready at {url}  Try: curl {url}/api/v1/generate{password} -d {quoted}"


def _start_companions(settings: Settings, url: str) -> None:
    if command := settings[server.ON_READY]:
        threading.Thread(target=lambda: subprocess.run(command, shell=True), daemon=True).start()
    if settings[server.OPEN_BROWSER]:
        _open_browser(url)


def _open_browser(url: str) -> None:
    # With no display, webbrowser would start a text browser over our log.
    if sys.platform == "linux" and not any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    ):
        show_notices(["There is no display, so no browser is opened."])
    else:
        open_in_browser(url)
