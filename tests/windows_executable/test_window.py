import ctypes
import os
import re
import shutil
import subprocess
from ctypes import wintypes
from pathlib import Path

import httpx
import platformdirs
import psutil
from PIL import ImageGrab

from tests.support.pannier import PATIENCE_S, forcing, is_gone, running, wait_for

user32 = ctypes.windll.user32
WM_CLOSE = 0x10


def visible_windows():
    """Each as its handle, its class and its title."""
    found, kind, title = [], ctypes.create_unicode_buffer(256), ctypes.create_unicode_buffer(256)

    @ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.HWND, wintypes.LPARAM)
    def note(window, _):
        if user32.IsWindowVisible(window):
            user32.GetClassNameW(window, kind, len(kind))
            user32.GetWindowTextW(window, title, len(title))
            found.append((window, kind.value, title.value))
        return True

    user32.EnumWindows(note, 0)
    return found


def window_of(process):
    def found():
        assert process.poll() is None, "it ended with no window"
        return [x for x, kind, title in visible_windows() if "Qt" in kind and "Pannier" in title]

    return wait_for(found)[0]


def picture_of(window):
    box = wintypes.RECT()
    user32.GetWindowRect(window, ctypes.byref(box))
    return ImageGrab.grab((box.left, box.top, box.right, box.bottom))


def consoles():
    return {window for window, kind, _ in visible_windows() if "Console" in kind}


def test_a_double_click_opens_the_window_and_hides_the_console(account):
    others = consoles()
    environment = os.environ | account.environment
    as_explorer_does = {"creationflags": subprocess.CREATE_NEW_CONSOLE, "cwd": account.folder}
    with subprocess.Popen([account.file], env=environment, **as_explorer_does) as process:
        try:
            window = window_of(process)
            # Text has many shades, and a window that is not drawn has one.
            wait_for(lambda: len(picture_of(window).convert("L").getcolors()) > 50)
            if screenshot := os.environ.get("PANNIER_TEST_SCREENSHOT"):
                ImageGrab.grab().save(screenshot)
            assert consoles() == others
            children = psutil.Process(process.pid).children(recursive=True)
            user32.PostMessageW(window, WM_CLOSE, 0, 0)
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
    wait_for(lambda: all(map(is_gone, children)))


def test_the_starter_runs_in_the_window_and_ends_with_it(account, starter):
    models = Path(platformdirs.user_data_dir("pannier", appauthor=False), "models")
    models.mkdir(parents=True, exist_ok=True)
    shutil.copy(starter, models)
    with account.start("--starter", "--port", 0, "--threads", 1, "--contextsize", 256) as process:
        try:
            url = re.match(r"Ready at (\S+)", process.stdout.readline())[1]
            window_of(process)
            request = {"prompt": "Hi", "grammar": forcing("hello")}
            reply = httpx.post(
                f"{url}/api/v1/generate", json=request, timeout=PATIENCE_S, trust_env=False
            )
            assert reply.json()["results"][0]["text"] == "hello"
            children = psutil.Process(process.pid).children(recursive=True)
            assert running("launcher.cli.for_window.server", children)
        finally:
            process.kill()
    wait_for(lambda: all(map(is_gone, children)))
