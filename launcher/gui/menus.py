"""The menu bar, which also holds the shortcuts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, qVersion
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu

from launcher.gui import dialogs
from launcher.gui.check_dialog import CheckDialog
from launcher.gui.manual import Manual
from launcher.gui.state.document import Document
from launcher.gui.theme import THEMES, apply_theme
from launcher.gui.widgets import literal
from launcher.gui.window import MainWindow
from launcher.probing.simulated_machine import example_machine
from launcher.texts import printable
from runtime import ENGINE, __version__


def add_menus(window: MainWindow) -> None:
    bar, files = window.menuBar(), window.files
    menu = bar.addMenu("&File")
    _add(menu, "&New", files.new, "Ctrl+N")
    _add(menu, "Choose a &model…", files.choose_model, "Ctrl+M")
    _add(menu, "&Open a config…", files.choose_config, "Ctrl+O")
    recent = menu.addMenu("&Recent")
    recent.aboutToShow.connect(lambda: _list_recent(recent, window.document, files.open))
    menu.addSeparator()
    _add(menu, "&Save", files.save, "Ctrl+S")
    _add(menu, "Save &as…", files.save_as, "Ctrl+Shift+S")
    _add(menu, "&Export a template…", files.export_template)
    _add(menu, "&Copy command line", files.copy_command_line, "Ctrl+Shift+C")
    menu.addSeparator()
    _add(menu, "&Launch or restart", window.launching.launch, "Ctrl+L")
    _add(menu, "S&top", window.launching.stop, "Ctrl+.")
    _add(menu, "T&une…", window.launching.tune)
    menu.addSeparator()
    _add_tray_switch(menu, window)
    menu.addAction(window.start_at_login)
    _add(menu, "&Quit", window.quit, "Ctrl+Q")

    menu = bar.addMenu("&View")
    for index in range(window.tabs.count()):
        show = partial(window.tabs.setCurrentIndex, index)
        _add(
            menu,
            f"&{window.tabs.tabText(index)}".replace("&Server", "Se&rver"),
            show,
            f"Ctrl+{index + 1}",
        )
    menu.addSeparator()
    _add(menu, "&Find", window.find_text, "Ctrl+F")
    _add(menu, "Check the memory &again", window.live_plan.refresh, "F5")
    _add_themes(menu.addMenu("&Theme"), window.document)

    menu = bar.addMenu("&Help")
    _add(menu, "&Manual", partial(_show_manual, window), "F1")
    _add(menu, "Plan the 72B &example", partial(_show_example, window))
    menu.addSeparator()
    _add(menu, "Copy &report", window.copy_report)
    _add(menu, "&Check this machine…", partial(_check, window))
    about = [
        "Runs GGUF language models on your own hardware. MIT licence.",
        f"Engine: {ENGINE}. The window uses Qt {qVersion()}, under the LGPL 3.",
    ]
    _add(
        menu,
        "&About Pannier",
        lambda: dialogs.ask(window, f"Pannier {__version__}", about, {"OK": None}),
    )


def _add_tray_switch(menu: QMenu, window: MainWindow) -> None:
    def switch() -> None:
        on = action.isChecked()
        window.document.remember(lambda x: replace(x, closes_to_tray=on))

    action = _add(menu, "&Keep serving in the tray when closed", switch)
    action.setCheckable(True)
    action.setChecked(window.document.remembered.closes_to_tray)
    menu.aboutToShow.connect(lambda: action.setEnabled(window.tray.isSystemTrayAvailable()))


def _show_manual(window: MainWindow) -> None:
    manual = window.findChild(Manual) or Manual(window)
    manual.show()
    manual.raise_()
    manual.activateWindow()


def _show_example(window: MainWindow) -> None:
    window.files.show_example("72b", example_machine())


def _check(window: MainWindow) -> None:
    if window.server.active or window.downloads.job.active:
        body = ["A check needs the GPUs and the CPU to itself. Stop what is running first."]
        dialogs.ask(window, "Pannier is busy", body, {"OK": None})
        return
    dialog = CheckDialog(window)
    dialog.finished.connect(window.live_plan.refresh)
    dialog.open()


def _add(menu: QMenu, text: str, work: Callable[[], object], shortcut: str = "") -> QAction:
    action = QAction(text, menu)
    action.setShortcut(QKeySequence(shortcut))
    action.triggered.connect(lambda: work())
    menu.addAction(action)
    return action


def _list_recent(menu: QMenu, document: Document, open_file: Callable[[Path], object]) -> None:
    menu.clear()
    for path in map(Path, document.remembered.recent):
        folder = menu.fontMetrics().elidedText(str(path.parent), Qt.TextElideMode.ElideMiddle, 320)
        _add(menu, literal(printable(f"{path.name}  ({folder})")), partial(open_file, path))
    if document.remembered.recent:
        menu.addSeparator()
    clear = _add(
        menu, "&Clear the list", lambda: document.remember(lambda x: replace(x, recent=[]))
    )
    clear.setEnabled(bool(document.remembered.recent))


def _add_themes(menu: QMenu, document: Document) -> None:
    def choose(theme: str) -> None:
        document.remember(lambda x: replace(x, theme=theme))
        apply_theme(theme)

    group = QActionGroup(menu)
    for theme in THEMES:
        action = _add(menu, f"&{theme.capitalize()}", partial(choose, theme))
        action.setCheckable(True)
        action.setChecked(theme == document.remembered.theme)
        group.addAction(action)
