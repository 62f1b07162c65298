from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QTextDocument

from launcher.gui.manual import Manual
from launcher.settings.options.text import MODEL
from tests.support.window import until


def test_the_manual_opens_follows_its_links_and_is_searched(start):
    user = start()
    user.menu("Manual")
    manual = user.window.findChild(Manual)
    until(lambda: manual.text.toPlainText().startswith("Quick start"))
    picture = manual.text.document().resource(QTextDocument.ImageResource, "images/window.png")
    assert 0 < picture.width() < manual.text.width()
    assert manual.contents.count() == len([*(Path(__file__).parents[3] / "docs").rglob("*.md")])
    manual.follow(QUrl("dev/kernels.md"))
    manual.follow(QUrl("../performance.md#kernels"))
    assert manual.text.toPlainText().startswith("Performance")
    assert manual.text.verticalScrollBar().value() > 0
    user.type(manual.search, "HF_HUB_offline")
    assert manual.text.textCursor().selectedText() == "HF_HUB_OFFLINE"


def test_the_example_is_the_readmes_and_leaves_nothing_behind(start, model, home):
    user = start()
    user.drop(model)
    user.set("port", "5871")
    own = user.settings.chosen
    user.menu("Plan the 72B example")
    user.sees("on that machine")
    assert [x.free_bytes >> 30 for x in user.plan().devices] == [24, 10, 64]
    user.press("Back to this machine")
    assert (user.settings[MODEL], user.window.document.settings.chosen) == (str(model), own)
    user.menu("Plan the 72B example")
    user.sees("on that machine")
    example = Path(user.settings[MODEL])
    user.set("contextsize", "8192")
    user.quit()
    assert not example.exists()
    assert not [x for x in home.rglob("*.json") if example.name in x.read_text()]
    assert start().settings[MODEL] == str(model)
