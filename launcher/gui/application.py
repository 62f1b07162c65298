"""Starts Qt, and keeps its failures and ours from ending the program without a word."""

import logging
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import (
    QLibrary,
    QLibraryInfo,
    QSocketNotifier,
    QtMsgType,
    qInstallMessageHandler,
)
from PySide6.QtWidgets import QApplication

from launcher import storage
from launcher.gui import dialogs
from launcher.gui.menus import add_menus
from launcher.gui.opening import Opening
from launcher.gui.state.hidden_window import call_hidden_window
from launcher.gui.state.log import Origin
from launcher.gui.window import MainWindow
from runtime.interrupts import STOP_SIGNALS

logger = logging.getLogger(__name__)


def run_application(opening: Opening, without_window: Callable[[str], int]) -> int:
    application = _connect_to_display(without_window)
    if opening.asks_for_nothing and call_hidden_window():
        return 0
    # A dialog may be the last one on the screen while the window is in the tray.
    application.setQuitOnLastWindowClosed(False)
    application.setApplicationName("Pannier")
    application.setDesktopFileName("pannier")
    # The one style that takes a palette alike on every system.
    application.setStyle("Fusion")
    window = main_window(opening)
    application.setWindowIcon(window.windowIcon())
    sys.excepthook = lambda *failure: _show_fault(window, *failure)
    waker, woken = socket.socketpair()
    with waker, woken:
        _leave_on_signals(window, waker, woken)
        window.left.connect(application.exit)
        if opening.in_tray and window.tray.isSystemTrayAvailable():
            window.tray.hide_window(tells=False)
        elif opening.in_tray:
            window.showMinimized()
        else:
            window.show()
        return application.exec()


def main_window(opening: Opening) -> MainWindow:
    window = MainWindow(opening)
    add_menus(window)
    return window


def _connect_to_display(without_window: Callable[[str], int]) -> QApplication:
    warnings: list[str] = []

    def listen(kind: QtMsgType, _: object, message: str) -> None:
        warnings.append(message)
        # Qt aborts as soon as this returns, so whatever is to happen must happen here.
        if kind is QtMsgType.QtFatalMsg:
            exit_code = without_window("\n".join([*_plugin_errors(), *warnings]))
            sys.stdout.flush()
            os._exit(exit_code)

    qInstallMessageHandler(listen)
    application = QApplication(["pannier"])
    qInstallMessageHandler(None)
    return application


def _plugin_errors() -> list[str]:
    """Qt itself always blames libxcb-cursor0, whatever is missing."""
    plugins = Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath), "platforms")
    wanted = {"libqxcb.so": "DISPLAY", "libqwayland.so": "WAYLAND_DISPLAY"}
    loaders = (
        QLibrary(str(plugins / name))
        for name, variable in wanted.items()
        if os.environ.get(variable)
    )
    return [loader.errorString() for loader in loaders if not loader.load()]


def _leave_on_signals(window: MainWindow, waker: socket.socket, woken: socket.socket) -> None:
    """Python runs a handler only when it runs at all, so a socket has to wake Qt's loop."""

    def leave() -> None:
        woken.recv(64)
        window.leave()

    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    for number in (signal.SIGINT, *STOP_SIGNALS):
        signal.signal(number, lambda *_: None)
    QSocketNotifier(woken.fileno(), QSocketNotifier.Type.Read, window).activated.connect(leave)


def _show_fault(
    window: MainWindow, kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    logger.error("The window hit an internal error.", exc_info=error)
    lines = "".join(traceback.format_exception(kind, error, trace)).splitlines()
    print(*lines, sep="\n", file=sys.stderr)
    for line in lines:
        window.log.add(Origin.SERVER, line)
    if not QApplication.activeModalWidget():
        body = [
            f"{lines[-1][:300]}",
            "Your settings and the server are not affected. Please report it.",
            f"The log is in {storage.log_path()}",
        ]
        answers = {"Copy &report": window.copy_report, "Close": None}
        dialogs.ask(window, "Pannier's window hit an internal error", body, answers)
