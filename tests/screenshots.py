"""Photographs the real window.

xvfb-run -s "-screen 0 1366x768x24" python -m tests.screenshots             the README's picture
xvfb-run -s "-screen 0 1366x768x24" python -m tests.screenshots FOLDER      every state and theme
"""

import json
import os
import socket
import sys
import tempfile
import time
from pathlib import Path

import httpx
from PySide6.QtWidgets import QApplication

from launcher.gui.theme import apply_theme
from tests.support import tiny_models
from tests.support.hub import Hub
from tests.support.window import User, until

README_PICTURE = Path(__file__).parents[1] / "docs/images/window.png"


def photograph(user, path):
    ready_at = time.monotonic() + 0.25
    until(lambda: time.monotonic() > ready_at)
    (user.dialog or user.window).grab().save(str(path))


def example_on_two_cards():
    user = User()
    user.menu("Plan the 72B example")
    user.sees("on that machine")
    user.settled()
    return user


def every_state(folder):
    """Yields a name whenever there is something to see."""
    user = User()
    user.settled()
    yield "first-run", user
    model = tiny_models.write_model(folder / "tiny.gguf", "dense")
    (folder / "cut.gguf").write_bytes(model.read_bytes()[:-100_000])
    user.drop(folder / "cut.gguf")
    user.settled()
    yield "broken", user
    config = {"model_param": "C:\\models\\tiny.gguf", "host": "0.0.0.0", "remotetunnel": True}
    (folder / "old.kcpps").write_text(json.dumps(config | {"onready": "calc", "sdmodel": "x"}))
    user.drop(folder / "old.kcpps")
    user.sees("Locate")
    yield "moved", user
    user.drop(model)
    user.settled()
    yield "no-gpu", user
    user.set("port", "eighty")
    yield "settings-fault", user
    with socket.create_server(("127.0.0.1", 0)) as taken:
        user.set("port", str(taken.getsockname()[1]))
        user.window.settings_page.groups.setCurrentRow(3)
        yield "settings", user
        user.window.settings_page.groups.setCurrentRow(1)
        yield "samplers", user
        user.go_to("Server")
        yield "stopped", user
        user.press("Launch")
        yield "review", user
        user.press("Launch without these")
        user.sees("did not start")
        yield "failed", user
    user.press("Set Port")
    engine = user.engine()
    engine.suspend()
    yield "loading", user
    engine.resume()
    for words in range(1, 8):
        body = {"prompt": "Hi there. " * 30 * words, "max_length": 30}
        httpx.post(f"{user.serving()}/api/v1/generate", json=body)
    user.type(user.window.server_page.try_box.message, "Are you there?")
    user.sees("8 done")
    yield "serving", user
    user.press("Share on my network")
    user.serving()
    yield "shared", user
    user.press("Connect a client")
    user.sees("Open API Connections")
    yield "connect", user
    user.dialog.client.setCurrentText("Claude Code")
    user.sees("Start Claude Code")
    yield "connect-agent", user
    user.press("Close")
    user.engine().kill()
    user.sees("It has been restarted")
    yield "engine-killed", user
    user.window.close()
    yield "closing", user
    user.quit()
    yield from library_states(folder, model)
    user = example_on_two_cards()
    yield "two-cards", user
    user.type(user.window.model_page.controls.layers, "62")
    user.settled()
    yield "overflow", user
    user.window.resize(user.window.minimumSize())
    yield "smallest", user
    user.press("Change that machine")
    yield "other-machine", user
    user.press("Cancel")
    user.window.resize(1060, 670)
    user.menu("Manual")
    yield "manual", user
    user.quit()


def library_states(folder, model):
    user = User(model, "--downloaddir", folder)
    library, page = user.window.library_page, user.window.library_page.local
    user.go_to("Library")
    until(lambda: page.table.rows)
    page.table.choose("name", "tiny")
    yield "library", user
    user.press("Quantise…")
    user.sees("becomes")
    yield "quantise", user
    user.press("Cancel")
    user.press("Convert…")
    yield "convert", user
    user.press("Cancel")
    with Hub() as hub:
        os.environ["HF_ENDPOINT"] = hub.url
        hub.add("example/Tiny-GGUF", {"tiny-Q4_K_M.gguf": model, "tiny-Q2_K.gguf": b"<html>"})
        hub.add("example/Tiny-Coder-GGUF", {"tiny-Q8_0.gguf": model}, downloads=1200, gated=True)
        library.show_catalogue()
        until(lambda: library.catalogue.table.rows)
        library.catalogue.table.choose("reference", "qwen3.5-9b")
        yield "catalogue", user
        user.type(library.query, "tiny")
        user.sees("results for")
        yield "search", user
        user.type(library.query, "example/Tiny-Coder-GGUF")
        user.sees("token")
        yield "token", user
        user.press("Cancel")
        user.type(library.query, "example/Tiny-GGUF")
        user.sees("Licence")
        yield "offers", user
        hub.habits.stalls_at = 1 << 20
        user.press("Download")
        user.sees("Downloading")
        yield "downloading", user
        user.press("Cancel")
    user.press("Tune…")
    until(user.dialog.lines.toPlainText)
    yield "tune", user
    user.quit()


def main():
    application = QApplication([])
    application.setStyle("Fusion")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PANNIER_HOME"] = scratch
        if not sys.argv[1:]:
            user = example_on_two_cards()
            photograph(user, README_PICTURE)
            user.quit()
            return
        target = Path(sys.argv[1])
        target.mkdir(parents=True, exist_ok=True)
        for name, user in every_state(Path(scratch)):
            for theme in ("dark", "light"):
                apply_theme(theme)
                photograph(user, target / f"{name}-{theme}.png")


if __name__ == "__main__":
    main()
