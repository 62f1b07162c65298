"""A dialog of labelled fields. It is kept, so that a failed job loses no typing."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QDialog, QFormLayout, QLineEdit, QWidget

from launcher import events
from launcher.gui import dialogs
from launcher.gui.widgets import (
    STRETCH,
    Problem,
    button,
    chain_focus,
    column,
    holding,
    ignore_wheel,
    label,
    row,
    selectable,
    show_text,
)
from launcher.gui.wording import failure_lines

_WIDTH_CHARACTERS = 100


class Form(QDialog):
    def __init__(self, parent: QWidget, title: str, introduction: str, verb: str) -> None:
        super().__init__(parent.window())
        self.setWindowTitle(title)
        self.fields = QFormLayout()
        self.told, self._problem = selectable(label()), Problem()
        self.start = button(verb, self.accept, "primary")
        self.start.setDefault(True)
        layout = column(
            label(title, scale=1.15),
            label(introduction, "muted"),
            self.fields,
            self.told,
            self._problem,
            STRETCH,
            row(STRETCH, self.start, button("Cancel", self.reject)),
            spacing=12,
        )
        layout.setContentsMargins(20, 18, 20, 16)
        self.setLayout(layout)
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * _WIDTH_CHARACTERS)
        self.tell("")

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        chain_focus(self)
        if first := self.findChild(QLineEdit):
            first.setFocus()

    def tell(self, text: str) -> None:
        self._problem.hide()
        show_text(self.told, text)

    def explain(self, failure: events.Failure) -> None:
        self.told.hide()
        self._problem.explain(failure.cause, "\n".join(failure_lines(failure)[1:]))

    def add_text(self, name: str, hint: str, filters: Sequence[str] | None = None) -> QLineEdit:
        """With `filters` it has a Browse button, and with empty ones that asks for a folder."""
        field = QLineEdit(placeholderText=hint)
        field.setAccessibleName(name)
        if filters is None:
            self.fields.addRow(name, field)
            return field

        def browse() -> None:
            start = str(Path(field.text()).parent) if field.text() else str(Path.home())
            dialogs.pick_file(self, name, filters, start, lambda path: field.setText(str(path)))

        self.fields.addRow(
            name, holding(row(field, button("Browse…", browse, name=f"Browse: {name}")))
        )
        return field

    def add_choice(self, name: str, choices: dict[str, str]) -> QComboBox:
        """Texts by value."""
        field = QComboBox()
        field.setAccessibleName(name)
        ignore_wheel(field)
        for value, text in choices.items():
            field.addItem(text, value)
        self.fields.addRow(name, field)
        return field


def typed_in(field: QLineEdit) -> str:
    """Windows puts quotes around a path that is copied."""
    return field.text().strip().strip('"')
