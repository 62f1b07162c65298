"""`pannier MODEL`: the HTTP server."""

import os
import signal
import subprocess
import sys
import threading

from launcher.browser import open_in_browser
from launcher.cli.console.reporter import Reporter
from launcher.cli.console.terminal import show_notices
from launcher.cli.engine import started, until_stopped
from launcher.launching.model_config import server_options, swap_options
from launcher.launching.model_source import FileModelSource
from launcher.settings.options import server
from launcher.settings.values import Settings
from runtime.api.http.listener import listen, local_url
from runtime.interrupts import STOP_SIGNALS
from runtime.roles import EMBEDDING, RERANK, TEXT
from runtime.serving.config import ModelConfig

_FIRST_REQUESTS = {
    TEXT: ("/api/v1/generate", '{"prompt": "Once upon a time", "max_length": 40}'),
    EMBEDDING: ("/v1/embeddings", '{"input": "Once upon a time"}'),
    RERANK: ("/v1/rerank", '{"query": "Which is a fruit?", "documents": ["A hammer", "A pear"]}'),
}


@until_stopped()
def serve(settings: Settings, reporter: Reporter | None = None) -> None:
    reporter = reporter or Reporter(settings, log_requests=True)
    options, source = server_options(settings), FileModelSource(settings, reporter)
    # A KeyboardInterrupt in the middle of an import can get lost, or come out as another error.
    stop = threading.Event()
    for number in (signal.SIGINT, *STOP_SIGNALS):
        signal.signal(number, lambda *_: stop.set())
    with (
        listen(options.host, options.port) as listener,
        started(source.initial.residents, reporter) as hosts,
    ):
        # Imported only now, while the engine loads.
        from runtime.api import server as http_server
        from runtime.serving.core import ServingCore

        url = local_url(listener, secure=bool(options.certificate))

        def on_ready() -> None:
            reporter.serving(hosts, url, _ready_line(settings, source.initial, url))
            _start_companions(settings, url)

        core = ServingCore(source.initial, source, swap_options(settings))
        http_server.serve(options, core, hosts, listener, on_ready, stop)


def _ready_line(settings: Settings, config: ModelConfig, url: str) -> str:
    password = ' -H "Authorization: Bearer PASSWORD"' if settings[server.PASSWORD] else ""
    if not config.residents:
        return f"Ready at {url}  Try: curl {url}/v1/models{password}"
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
