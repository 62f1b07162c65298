"""One option: its name, flag, field, help and fault."""

from dataclasses import replace
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from launcher.gui.settings_page.editors import editor_for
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
from launcher.settings.option import Option, flags_of
from launcher.settings.options.server import PASSWORD
from launcher.settings.reading import Unset

_NAME_WIDTH_CHARACTERS = 26
_CHANGED = "\N{BLACK CIRCLE} "


def matches(option: Option[Any], query: str) -> bool:
    old_flags = (flag for old in option.old_keys for flag in flags_of(old))
    names = (option.key, option.label, *option.flags, *old_flags, option.help, option.feature)
    haystack = " ".join(names).lower()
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
            column(self._name, selectable(label(option.flags[0], "muted")), STRETCH, spacing=0)
        )
        names.setFixedWidth(self.fontMetrics().averageCharWidth() * _NAME_WIDTH_CHARACTERS)
        self._reset = button("Reset", self.reset, name=f"Reset {option.label}")
        keeps_its_place = self._reset.sizePolicy()
        keeps_its_place.setRetainSizeWhenHidden(True)
        self._reset.setSizePolicy(keeps_its_place)
        where = " Only in a terminal: Launch always serves." if option.terminal_only else ""
        middle = column(
            self.editor, self._fault, label(with_labels(option.help) + where, "muted"), spacing=2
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
        return self._document.settings.is_chosen(self.option)

    def refresh(self) -> None:
        if not self._is_being_typed:
            self.editor.show_value(self._document.settings[self.option], self.is_changed)
        marked = self.is_changed or bool(self.fault)
        self._name.setText(_CHANGED * marked + self.option.label)
        self._reset.setVisible(marked)

    def commit(self) -> None:
        """Not at each key: half an address or a path should not be tried."""
        if not self._is_being_typed or self.fault:
            return
        self._is_being_typed = False
        if (value := self.editor.value()) is Unset:
            self._document.unset(self.option)
        else:
            self._document.set(self.option, value)
        self.refresh()

    def reset(self) -> None:
        self.forget_typing()
        self._document.unset(self.option)
        self.refresh()

    def forget_typing(self) -> None:
        self._is_being_typed = False
        self._show_fault("")

    def _check(self) -> None:
        self._is_being_typed = True
        try:
            self.editor.value()
        except ValueError as error:
            detail = f"This {error}. " if str(error) else ""
            self._show_fault(f"{detail}It must be {self.option.kind.expected}.")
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
