"""`pannier MODEL`: the HTTP server."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from functools import partial
from typing import Literal

from launcher.browser import open_in_browser
from launcher.cli.console.server_reporter import ServerReporter
from launcher.cli.console.terminal import show_notices
from launcher.cli.engine import started, until_stopped
from launcher.launching.endpoints import endpoint_reader
from launcher.launching.model_config import server_options, swap_options
from launcher.launching.model_source import FileModelSource
from launcher.launching.sharing import sharing_options
from launcher.running.responder import Responder
from launcher.settings.consent import consented
from launcher.settings.options import server
from launcher.settings.values import Settings
from runtime.api.http.listener import AddressUnavailable, listen, local_url
from runtime.api.options import ServerOptions
from runtime.imports import garbage_collection_paused
from runtime.interrupts import STOP_SIGNALS
from runtime.roles import EMBEDDING, RERANK, SPEECH, TEXT, TRANSCRIPTION
from runtime.serving.config import ModelConfig
from runtime.serving.status import WAITING_FOR_PORT, Status, first_load_status, status_reader

_PORT_RETRY_S = 0.5
_FIRST_REQUESTS = {
    TEXT: ("/api/v1/generate", '{"prompt": "Once upon a time", "max_length": 40}'),
    EMBEDDING: ("/v1/embeddings", '{"input": "Once upon a time"}'),
    RERANK: ("/v1/rerank", '{"query": "Which is a fruit?", "documents": ["A hammer", "A pear"]}'),
    SPEECH: ("/v1/audio/speech -o hello.mp3", '{"input": "Hello there."}'),
}


@until_stopped()
def serve(
    settings: Settings,
    reporter: ServerReporter | None = None,
    started_by: Literal["command", "window", "service"] = "command",
    service: str | None = None,
) -> None:
    """`service` is the name that it is installed under."""
    settings = consented(settings)
    reporter = reporter or ServerReporter(settings)
    options = replace(server_options(settings), sharing=sharing_options(settings, reporter.notices))
    facts = {
        "url": None,
        "host": options.host,
        "port": options.port,
        "started_by": started_by,
        "service": service,
        "config": str(settings.config_path) if settings.config_path else None,
        "protected": bool(options.password),
        "single_instance": settings[server.SINGLE_INSTANCE],
    }
    if settings[server.SINGLE_INSTANCE]:
        from launcher.running.replacing import replace_server_on

        replace_server_on(options.port, reporter.notices)
    with Responder(facts, reporter.notices) as responder:
        source = FileModelSource(settings, reporter)
        waits = started_by == "service"
        with (
            _listen_patiently(options, responder) if waits else listen(options.host, options.port)
        ) as listener:
            _serve_on(listener, settings, options, source, reporter, responder)


def _listen_patiently(options: ServerOptions, responder: Responder) -> socket.socket:
    """Exit code 2 would not tell a supervisor this from a broken config."""
    is_told = False
    while True:
        try:
            return listen(options.host, options.port)
        except AddressUnavailable as error:
            if not is_told:
                responder.status = lambda: Status(WAITING_FOR_PORT)
                show_notices([f"{error.cause} The service waits until it can listen there."])
                is_told = True
        time.sleep(_PORT_RETRY_S)


def _serve_on(
    listener: socket.socket,
    settings: Settings,
    options: ServerOptions,
    source: FileModelSource,
    reporter: ServerReporter,
    responder: Responder,
) -> None:
    # A KeyboardInterrupt in the middle of an import can get lost, or come out as another error.
    stop = threading.Event()
    for number in (signal.SIGINT, *STOP_SIGNALS):
        signal.signal(number, lambda *_: stop.set())
    with started(source.initial.residents, reporter) as hosts:
        url = local_url(listener, secure=bool(options.certificate))
        host, port = listener.getsockname()[:2]
        loading = partial(
            first_load_status, source, [*zip(source.initial.residents, hosts, strict=True)]
        )
        responder.status = lambda: loading(0)
        responder.update(url=url, host=host, port=port)
        # Imported only now, while the engine loads.
        with garbage_collection_paused():
            from runtime.api import server as http_server
            from runtime.serving.core import ServingCore

        def on_ready() -> None:
            responder.status = status_reader(core)
            responder.endpoint = endpoint_reader(settings, options, url, source, core.models)
            reporter.first_loaded(source.initial.residents)
            reporter.serving(hosts, url, _ready_line(settings, source.initial, url))
            _start_companions(settings, url)

        core = ServingCore(source.initial, source, swap_options(settings))
        core.services.on_change = reporter.service_changed
        core.services.on_notice = reporter.service_notice
        responder.status = lambda: loading(core.generations.awaiting_model)
        try:
            http_server.serve(options, core, hosts, listener, on_ready, stop, reporter.log.add)
        except Exception as failure:
            reporter.stopped(failure)
            raise
        reporter.stopped(None)


def _ready_line(settings: Settings, config: ModelConfig, url: str) -> str:
    password = ' -H "Authorization: Bearer PASSWORD"' if settings[server.PASSWORD] else ""
    if not config.residents:
        return f"Ready at {url}  Try: curl {url}/v1/models{password}"
    if config.residents[-1].role is TRANSCRIPTION:
        return (
            f"Ready at {url}  Try: curl {url}/v1/audio/transcriptions{password} -F file=@talk.wav"
        )
    path, body = _FIRST_REQUESTS[config.residents[-1].role]
    quoted = '"' + body.replace('"', '\\"') + '"' if os.name == "nt" else f"'{body}'"
    return f"Ready at {url}  Try: curl {url}{path}{password} -d {quoted}"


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
