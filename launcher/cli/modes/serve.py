"""`pannier MODEL`: the HTTP server."""

import os
import signal
import subprocess
import sys
import threading

from launcher.browser import open_in_browser
from launcher.cli.console.reporter import Reporter
from launcher.cli.console.terminal import show_notices
from launcher.cli.engine import stopping, until_stopped
from launcher.cli.lineup import lineup_of
from launcher.cli.shelf import FolderShelf
from launcher.settings.options import server
from launcher.settings.values import Settings
from runtime.api.listener import listen, local_url
from runtime.interrupts import STOP_SIGNALS


@until_stopped()
def serve(settings: Settings, reporter: Reporter | None = None) -> None:
    reporter = reporter or Reporter(settings, log_requests=True)
    model_path = reporter.model_path(settings)
    lineup = lineup_of(settings, model_path, reporter, settings.config_path or model_path)
    options, shelf = lineup.options, FolderShelf(settings, lineup, reporter)
    # A KeyboardInterrupt in the middle of an import can get lost, or come out as another error.
    stop = threading.Event()
    for number in (signal.SIGINT, *STOP_SIGNALS):
        signal.signal(number, lambda *_: stop.set())
    with (
        listen(options.host, options.port) as listener,
        stopping(lineup.start(), reporter) as host,
    ):
        # Imported only now, while the engine loads.
        from runtime.api import server as http_server

        url = local_url(listener, secure=bool(options.certificate))

        def on_ready() -> None:
            reporter.serving(host, url, _ready_line(settings, url))
            _start_companions(settings, url)

        http_server.serve(lineup, host, shelf, listener, on_ready, stop)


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
