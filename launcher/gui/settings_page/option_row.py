"""One option: its name, flag, field, help and fault."""

from dataclasses import replace
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from launcher.gui.settings_page.controls import editor_for, options_with, search_text
from launcher.gui.state.document import Document
from launcher.gui.widgets import (
    STRETCH,
    announce,
    button,
    column,
    flush,
    holding,
    label,
    row,
    selectable,
    show_text,
)
from launcher.gui.wording import with_labels
from launcher.settings.option import Option
from launcher.settings.options.server import PASSWORD
from launcher.settings.resolve import with_flags

_NAME_WIDTH_CHARACTERS = 26
_CHANGED = "\N{BLACK CIRCLE} "


def matches(option: Option[Any], query: str) -> bool:
    haystack = search_text(option)
    return all(word in haystack for word in query.lower().split())


class OptionRow(QWidget):
    fault_changed = Signal()

    def __init__(self, option: Option[Any], document: Document) -> None:
        super().__init__()
        self.option, self._document = option, document
        self.fault = ""
        self._is_being_typed = False
        self.editor = editor_for(option)
        self.editor.typed.connect(self._check)
        self.editor.finished.connect(self.commit)
        self._name, self._fault = label(scale=1), label(role="bad")
        names = holding(
            column(
                self._name,
                selectable(label("\n".join(x.flags[0] for x in options_with(option)), "muted")),
                STRETCH,
                spacing=0,
            )
        )
        names.setFixedWidth(self.fontMetrics().averageCharWidth() * _NAME_WIDTH_CHARACTERS)
        self._reset = button("Reset", self.reset, name=f"Reset {self.editor.title}")
        keeps_its_place = self._reset.sizePolicy()
        keeps_its_place.setRetainSizeWhenHidden(True)
        self._reset.setSizePolicy(keeps_its_place)
        where = (
            " This works only in a terminal, because Launch always starts a server."
            if option.terminal_only
            else ""
        )
        middle = column(
            self.editor,
            self._fault,
            label(with_labels(self.editor.help) + where, "muted"),
            spacing=2,
        )
        if option is PASSWORD:
            middle.addWidget(self._password_keeper())
        layout = row(names, spacing=12)
        layout.addLayout(middle, 1)
        layout.addWidget(self._reset, 0, Qt.AlignmentFlag.AlignTop)
        self.setLayout(flush(layout))
        self._fault.hide()
        self.refresh()

    @property
    def is_changed(self) -> bool:
        return any(map(self._document.settings.is_chosen, options_with(self.option)))

    def refresh(self) -> None:
        if not self._is_being_typed:
            self.editor.show_settings(self._document.settings)
        marked = self.is_changed or bool(self.fault)
        self._name.setText(_CHANGED * marked + self.editor.title)
        self._reset.setVisible(marked)

    def commit(self) -> None:
        """Not at each key: half an address or a path should not be tried."""
        if not self._is_being_typed or self.fault:
            return
        self._is_being_typed = False
        self._document.edit(with_flags(self._document.settings, self.editor.values()))
        self.refresh()

    def reset(self) -> None:
        self.forget_typing()
        self._document.unset(*options_with(self.option))
        self.refresh()

    def forget_typing(self) -> None:
        self._is_being_typed = False
        self._show_fault("")

    def _check(self) -> None:
        self._is_being_typed = True
        try:
            self.editor.values()
        except ValueError as error:
            detail = f"This {error}. " if str(error) else ""
            self._show_fault(f"{detail}It must be {self.editor.expected}.")
        else:
            self._show_fault("")

    def _show_fault(self, fault: str) -> None:
        if fault != self.fault:
            self.fault = fault
            show_text(self._fault, fault and f"\N{MULTIPLICATION X} {fault}")
            if fault:
                announce(self, fault)
            self.refresh()
            self.fault_changed.emit()

    def _password_keeper(self) -> QCheckBox:
        def choose(store: bool) -> None:
            self._document.remember(lambda x: replace(x, store_password=store))
            self._document.keep()

        box = QCheckBox("Remember the password")
        box.setChecked(self._document.remembered.store_password)
        box.toggled.connect(choose)
        return box
