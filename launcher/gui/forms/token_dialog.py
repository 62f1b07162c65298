"""Asks for a Hugging Face token, which gated models need."""

from collections.abc import Callable

from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from launcher.browser import open_in_browser
from launcher.gui import dialogs
from launcher.gui.forms.form import typed_in
from launcher.gui.widgets import STRETCH, button, holding, row
from launcher.texts import printable

_KEPT = (
    "The token goes only to Hugging Face. It is kept on this computer, in the file where "
    "Hugging Face's own tools look for it."
)


def ask_for_token(
    parent: QWidget, repository: str, cause: str, take: Callable[[str], object]
) -> None:
    token = QLineEdit(placeholderText="hf_…", echoMode=QLineEdit.EchoMode.Password)
    page = button("Open the &model's page", lambda: open_in_browser(f"https://hf.co/{repository}"))
    tokens = button("Open my to&kens", lambda: open_in_browser("https://hf.co/settings/tokens"))
    form = QFormLayout()
    form.addRow("1. Log in, and accept its licence", holding(row(page, STRETCH)))
    form.addRow("2. Make a token with read access", holding(row(tokens, STRETCH)))
    form.addRow("3. Paste the &token", token)
    answers = {"&Save and try again": lambda: take(typed_in(token)), "Cancel": None}
    body: list[str | QWidget] = [printable(cause), holding(form), _KEPT]
    question = dialogs.ask(parent, "This model needs a Hugging Face token", body, answers)
    question.buttons[0].setEnabled(False)
    token.textChanged.connect(lambda: question.buttons[0].setEnabled(bool(typed_in(token))))
    token.setFocus()
