import json
import os

import psutil
import pytest
from PySide6.QtCore import QEvent
from PySide6.QtGui import QFont
from PySide6.QtWidgets import QApplication

from tests.support.pannier import is_gone
from tests.support.system import IS_WINDOWS, IS_WINE
from tests.support.window import User, until


@pytest.fixture(scope="session")
def qapp_args():
    if IS_WINDOWS:
        # There the offscreen platform finds no fonts by itself, and lays text out as wide boxes.
        fonts = "Z:/usr/share/fonts/truetype/dejavu" if IS_WINE else f"{os.environ['WINDIR']}/Fonts"
        os.environ.setdefault("QT_QPA_FONTDIR", fonts)
    # Not by the environment, which would send other tests' children to a window.
    return ["pannier", "-platform", "offscreen", "-style", "Fusion"]


@pytest.fixture(scope="session", autouse=True)
def font_under_wine(request):
    """There "Sans Serif" would be the folder's first font, a wide one for mathematics."""
    if IS_WINE:
        request.getfixturevalue("qapp").setFont(QFont("DejaVu Sans", 9))


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("PANNIER_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def start(qtbot, home):
    """Opens a window with this command line. Closing it must leave no process behind."""
    users, before = [], set(psutil.Process().children(recursive=True))

    def start(*arguments):
        users.append(User(*arguments))
        return users[-1]

    yield start
    started = set(psutil.Process().children(recursive=True)) - before
    for user in users:
        user.quit()
        user.window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    until(lambda: all(map(is_gone, started)))


@pytest.fixture
def config(tmp_path, model):
    def write(name="theirs.kcpps", **keys):
        path = tmp_path / name
        path.write_text(json.dumps({"model_param": str(model), "port": 0} | keys))
        return path

    return write
