import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QColor, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QLineEdit, QScrollArea, QWidget

from launcher.gui import theme
from launcher.gui.settings_page.page import FORM_OPTIONS
from launcher.settings.option import Fate
from launcher.settings.options import ALL_OPTIONS
from tests.support.settings import chosen


def found(user, query):
    user.go_to("Settings")
    page = user.window.settings_page
    page.search.setText(query)
    return {key for key, row in page.rows.items() if row.isVisible()}


def test_every_option_that_works_has_a_field_and_no_other_has(start):
    working = {x.key for x in ALL_OPTIONS if x.fate is Fate.EFFECTIVE and x.stored}
    assert found(start(), "-") == working
    labels = [option.label for option in FORM_OPTIONS]
    assert all(labels) and len(set(labels)) == len(labels)


def test_search_knows_labels_flags_and_old_flags(start):
    user = start()
    assert "gpulayers" in found(user, "gpu LAYERS")
    assert found(user, "-ngl") == {"gpulayers", "draftgpulayers"}
    assert found(user, "--flashattention") == {"noflashattention"}
    assert found(user, "--sdmodel") == set()
    assert "Pannier does not have" in user.text
    assert found(user, "zebra") == set() and "No setting matches" in user.text


def test_a_bad_value_is_explained_in_place_and_stops_launch_and_save(start, model):
    user = start(model)
    user.set("port", "70000")
    assert "from 0 to 65535" in user.text
    assert "port" not in chosen(user.settings) and not user.button("Launch").isEnabled()
    user.go_to("Model")
    user.menu("Save")
    assert not user.dialog and "from 0 to 65535" in user.text
    user.press("Reset Port")
    assert user.button("Launch").isEnabled()


def test_changed_values_are_marked_and_can_be_reset(start, model):
    user = start(model, "--threads", 1, "--quiet")
    user.go_to("Settings")
    user.press("Only changed")
    assert found(user, "") == {"model_param", "threads", "quiet"}
    assert "● Threads" in user.text
    user.press("Reset Threads")
    assert "● Threads" not in user.text and "threads" not in chosen(user.settings)
    user.press("Reset all")
    user.press("Reset")
    assert set(chosen(user.settings)) == {"model_param"}


def test_a_value_that_is_still_being_typed_is_launched(start, model):
    user = start(model, "--port", 0)
    user.set("contextsize", "512", enter=False)
    user.menu("Launch or restart")
    assert chosen(user.window.server.settings)["contextsize"] == 512


def test_one_backend_replaces_another(start):
    user = start("--usecpu")
    found(user, "usevulkan")
    user.press("Use Vulkan")
    assert chosen(user.settings) == {"usevulkan": ()}


def test_everything_is_reached_by_tab_and_has_a_name(start, model_72b):
    user = start(model_72b, "--host", "0.0.0.0", "--password", "x")
    user.simulate("24 10")
    user.settled()
    found(user, "-")
    for page in ("Model", "Settings", "Server", "Library"):
        user.go_to(page)
        user.window.activateWindow()
        QApplication.processEvents()
        controls = {
            x.focusProxy() or x
            for x in user.window.findChildren(QWidget)
            if x.isVisible() and x.isEnabled() and x.focusPolicy() & Qt.FocusPolicy.TabFocus
        }
        reached = []
        user.window.tabs.tabBar().setFocus()
        for _ in controls:
            reached.append(user.window.focusWidget())
            QTest.keyClick(reached[-1], Qt.Key.Key_Tab)
        assert set(reached) == controls and len(controls) > 5
        for control in controls:
            name = QAccessible.queryAccessibleInterface(control).text(QAccessible.Text.Name)
            assert name, (page, control)
        texts = [x.text() for x in controls if isinstance(x, QAbstractButton)]
        texts += [x.text() for x in user.window.findChildren(QLabel) if x.buddy() and x.isVisible()]
        texts += [x.text() for x in user.window.menuBar().actions()]
        keys = [key for text in texts if (key := QKeySequence.mnemonic(text).toString())]
        assert len(set(keys)) == len(keys), texts


def test_nothing_needs_sideways_scrolling_in_the_smallest_window(start, model_72b):
    user = start(model_72b, "--host", "0.0.0.0", "--password", "x" * 300)
    user.simulate("24 10 8 8")
    user.settled()
    found(user, "-")
    user.window.resize(1, 1)
    # That is 1920 by 1080 at 200%, less a title bar and a task bar.
    assert user.window.width() <= 960 and user.window.height() <= 470
    for page in ("Model", "Settings", "Server"):
        user.go_to(page)
        QApplication.processEvents()
        (area,) = user.window.tabs.currentWidget().findChildren(QScrollArea)
        assert area.horizontalScrollBar().maximum() == 0, page


def test_a_long_value_is_not_cut(start):
    text = "word " * 20_000
    user = start("--prompt", text)
    found(user, "--prompt")
    assert user.window.settings_page.rows["prompt"].findChild(QLineEdit).text() == text


@pytest.mark.parametrize("colours", [theme.LIGHT, theme.DARK])
def test_text_has_the_contrast_that_wcag_asks(colours):
    def luminance(name):
        channels = QColor(getattr(colours, name)).getRgbF()[:3]
        linear = (x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in channels)
        return sum(x * weight for x, weight in zip(linear, (0.2126, 0.7152, 0.0722), strict=True))

    grounds = ("window", "card", "field", "button", "bad_ground", "note_ground")
    pairs = [(ink, ground) for ink in ("text", "muted", "good", "bad") for ground in grounds]
    for pair in (*pairs, ("on_accent", "accent")):
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


def test_a_chosen_theme_is_applied_and_kept(start):
    user = start()
    assert theme.colours() is theme.LIGHT
    user.menu("Dark")
    assert theme.colours() is theme.DARK
    user.quit()
    assert start().window.document.remembered.theme == "dark"
