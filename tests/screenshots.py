"""Photographs the real window and the real page.

xvfb-run -s "-screen 0 1366x768x24" python -m tests.screenshots             the manual's pictures
xvfb-run -s "-screen 0 1366x768x24" python -m tests.screenshots FOLDER      every state and theme
"""

import json
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
from PIL import Image
from playwright.sync_api import sync_playwright
from PySide6.QtWidgets import QApplication

from build_spec.steps import cache_folder
from launcher.gui.theme import apply_theme
from tests.support import tiny_models
from tests.support.hub import Hub
from tests.support.page import Visitor
from tests.support.pannier import Server, json_of
from tests.support.window import User, until

PICTURES = Path(__file__).parents[1] / "docs" / "images"
_QUESTIONS = ("What is the capital of France?", "Which river runs through Paris?")
_STORY = (
    "The road over the pass had been closed for a week, and the inn at its foot was full. "
    "On the eighth morning, the innkeeper opened the shutters and saw"
)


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
    library.sections.setCurrentRow(library.sections.count() - 1)
    yield "speech", user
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


def states_for_the_manual(starter: str) -> Iterator[tuple[str, User]]:
    user = example_on_two_cards()
    yield "window", user
    user.type(user.window.model_page.controls.layers, "62")
    user.settled()
    yield "overflow", user
    user.quit()
    user = User(starter, "--threads", 1)
    user.go_to("Library")
    library = user.window.library_page
    library.show_catalogue()
    until(lambda: library.catalogue.table.rows)
    until(lambda: "Cancel" not in user.text)
    library.catalogue.table.choose("reference", "qwen3.5-4b")
    yield "library", user
    user.launch()
    for number, question in enumerate(_QUESTIONS[::-1], 1):
        user.type(user.window.server_page.try_box.message, question)
        user.sees(f"{number} done")
    yield "server", user
    user.press("Connect a client")
    user.sees("Open API Connections")
    user.dialog.resize(user.dialog.width(), 380)
    yield "connect", user
    user.quit()


def photograph_the_page(starter: str) -> None:
    """The replies are the starter's own."""
    with Server(starter, "--threads", 1) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        visitor = Visitor(browser.new_context(viewport={"width": 1060, "height": 620}), server.url)
        visitor.set(samplers={"temperature": 0, "rep_pen": 1.1}, preset="", storyTokens=60)
        for question in _QUESTIONS:
            visitor.say(question)
        visitor.page.screenshot(path=PICTURES / "chat.png")
        visitor.press("New story")
        visitor.story.fill(_STORY)
        visitor.finish(lambda: visitor.press("Continue"))
        visitor.page.screenshot(path=PICTURES / "story.png")


def make_the_manuals_pictures(scratch: Path) -> None:
    pulled = json_of("pull", "starter", env={"PANNIER_HOME": str(cache_folder() / "test-home")})
    starter = shutil.copy(pulled["path"], scratch)
    # So that none of the user's own models is in a picture.
    os.environ |= dict.fromkeys(("HOME", "HF_HUB_CACHE", "OLLAMA_MODELS"), str(scratch))
    for name, user in states_for_the_manual(starter):
        photograph(user, PICTURES / f"{name}.png")
    photograph_the_page(starter)
    # They ship in the executable, and a palette halves their size.
    for path in PICTURES.glob("*.png"):
        Image.open(path).convert("RGB").quantize(dither=Image.Dither.NONE).save(path, optimize=True)


def main():
    application = QApplication([])
    application.setStyle("Fusion")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PANNIER_HOME"] = scratch
        if not sys.argv[1:]:
            make_the_manuals_pictures(Path(scratch))
            return
        target = Path(sys.argv[1])
        target.mkdir(parents=True, exist_ok=True)
        for name, user in every_state(Path(scratch)):
            for theme in ("dark", "light"):
                apply_theme(theme)
                photograph(user, target / f"{name}-{theme}.png")


if __name__ == "__main__":
    main()
