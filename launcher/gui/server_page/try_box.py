"""A question to the running model, to see that it answers."""

import contextlib
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit

from launcher.gui.background import Background
from launcher.gui.state.chat_request import ChatRequest
from launcher.gui.state.server_process import ServerProcess
from launcher.gui.widgets import Card, announce, button, column, label, row, set_role, show_text
from launcher.gui.wording import with_labels
from launcher.settings.options.server import PASSWORD
from launcher.texts import printable
from runtime.errors import PannierError


class TryBox(Card):
    _written = Signal(str)

    def __init__(self, server: ServerProcess) -> None:
        super().__init__()
        self._server, self._background = server, Background(self)
        self._request: ChatRequest | None = None
        self._asks_again = False
        self.message = QLineEdit(placeholderText="Ask it something")
        self.message.setAccessibleName("Message to the model")
        self.reply = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.reply.setAccessibleName("The model's reply")
        self.reply.setFixedHeight(self.fontMetrics().lineSpacing() * 4 + 12)
        self._send, self._note = button("Send", self._send_or_stop), label()
        top = row(label("Try it", scale=1, wrap=False), self.message, self._send)
        self.fill(column(top, self.reply, self._note, spacing=6))
        self._note.hide()
        self.message.returnPressed.connect(self._ask)
        self._written.connect(self._append)
        server.phase_changed.connect(self.reply.clear)

    def _send_or_stop(self) -> None:
        if self._request:
            self._request.cancel()
        else:
            self._ask()

    def _ask(self) -> None:
        if not (message := self.message.text().strip()):
            return
        if self._request:
            self._asks_again = True
            self._request.cancel()
            return
        self._request = ChatRequest(self._server.url, self._server.settings[PASSWORD])
        self.reply.clear()
        self._note.hide()
        self._send.setText("Stop reply")
        work = partial(self._request.run, message, self._pass_on)
        self._background.run(work, self._ended, self._failed)

    def _pass_on(self, text: str) -> None:
        # The window may have closed meanwhile.
        with contextlib.suppress(RuntimeError):
            self._written.emit(text)

    def _append(self, text: str) -> None:
        self.reply.moveCursor(QTextCursor.MoveOperation.End)
        self.reply.insertPlainText(text)
        self.reply.ensureCursorVisible()

    def _ended(self, reason: str) -> None:
        cut = "This box takes only short replies. Press Open for the full chat page."
        self._finish(cut if reason == "length" else "", "muted")
        announce(self, self.reply.toPlainText())

    def _failed(self, error: PannierError) -> None:
        self._finish(with_labels(printable(str(error))), "bad")

    def _finish(self, note: str, role: str) -> None:
        self._request = None
        self._send.setText("Send")
        show_text(self._note, note)
        set_role(self._note, role)
        if self._asks_again:
            self._asks_again = False
            self._ask()
