"""A field for each kind of value."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QWidget

from launcher.gui import dialogs
from launcher.gui.widgets import STRETCH, button, column, ignore_wheel, row
from launcher.settings.as_words import holds_paths, value_text
from launcher.settings.kinds import Choice, ListOf, Switch
from launcher.settings.option import Option, Risk
from launcher.settings.reading import Unset

# Qt's own limit would cut a long value short without a word.
_LONGEST_TEXT = 1 << 24


class Editor(QWidget):
    # The value should be checked; the value should be taken.
    typed = Signal()
    finished = Signal()
    hidden = Signal()

    def __init__(self, option: Option[Any]) -> None:
        super().__init__()
        self.option = option
        self._lines = column(spacing=4)
        self._lines.setContentsMargins(0, 0, 0, 0)
        self.setLayout(self._lines)

    def value(self) -> object:
        """`Unset` for an empty field. Raises ValueError as a kind does."""
        raise NotImplementedError

    def show_value(self, value: object, chosen: bool) -> None:
        raise NotImplementedError

    def hideEvent(self, event: QHideEvent) -> None:
        self.hidden.emit()

    def _line_edit(self, name: str = "") -> QLineEdit:
        option = self.option
        field = QLineEdit(maxLength=_LONGEST_TEXT)
        default = value_text(option.default)
        field.setPlaceholderText(
            option.when_unset or (default and f"{default} (default)") or "none"
        )
        field.setAccessibleName(name or option.label)
        field.setAccessibleDescription(option.help)
        self.setFocusProxy(self.focusProxy() or field)
        field.textEdited.connect(self.typed)
        field.editingFinished.connect(self.finished)
        return field

    def _check_box(self) -> QCheckBox:
        box = QCheckBox("On")
        box.setAccessibleName(self.option.label)
        box.setAccessibleDescription(self.option.help)
        box.clicked.connect(self._pick)
        return box

    def _pick(self) -> None:
        self.typed.emit()
        self.finished.emit()


class _SwitchEditor(Editor):
    def __init__(self, option: Option[Any]) -> None:
        super().__init__(option)
        self._box = self._check_box()
        self._lines.addLayout(row(self._box, STRETCH))

    def value(self) -> object:
        return self._box.isChecked() or Unset

    def show_value(self, value: object, chosen: bool) -> None:
        self._box.setChecked(bool(value))


class _ChoiceEditor(Editor):
    def __init__(self, option: Option[Any], choices: tuple[str, ...]) -> None:
        super().__init__(option)
        self._box = QComboBox()
        self._box.addItems(choices)
        self._box.setAccessibleName(option.label)
        self._box.setAccessibleDescription(option.help)
        self._box.currentIndexChanged.connect(self._pick)
        ignore_wheel(self._box)
        self._lines.addWidget(self._box)

    def value(self) -> object:
        return Unset if self._box.currentText() == self.option.default else self._box.currentText()

    def show_value(self, value: object, chosen: bool) -> None:
        with QSignalBlocker(self._box):
            self._box.setCurrentText(str(value))


class _TextEditor(Editor):
    def __init__(self, option: Option[Any]) -> None:
        super().__init__(option)
        self._field = self._line_edit()
        self._row = row(self._field)
        self._lines.addLayout(self._row)
        if Risk.SECRET in option.risk:
            self._field.setEchoMode(QLineEdit.EchoMode.Password)
            reveal = button("Show", lambda: None, name=f"Show {option.label}")
            reveal.setCheckable(True)
            self.hidden.connect(lambda: reveal.setChecked(False))
            reveal.toggled.connect(self._reveal)
            self._row.addWidget(reveal)

    def value(self) -> object:
        text = self._field.text()
        return self.option.kind.parse(text) if text.strip() else Unset

    def show_value(self, value: object, chosen: bool) -> None:
        _set_text(self._field, value_text(value) if chosen else "")

    def _reveal(self, shown: bool) -> None:
        self._field.setEchoMode(QLineEdit.EchoMode.Normal if shown else QLineEdit.EchoMode.Password)


class _SwitchWithWords(_TextEditor):
    """For a list that means "on" even when it is empty."""

    def __init__(self, option: Option[Any]) -> None:
        super().__init__(option)
        self._box = self._check_box()
        self._row.insertWidget(0, self._box)
        self._field.setPlaceholderText("all GPUs")
        self._field.setAccessibleName(f"{option.label}: GPU numbers")
        self._field.textEdited.connect(lambda: self._box.setChecked(True))

    def value(self) -> object:
        return self.option.kind.parse(self._field.text()) if self._box.isChecked() else Unset

    def show_value(self, value: object, chosen: bool) -> None:
        self._box.setChecked(chosen)
        super().show_value(value, chosen)


class _PathsEditor(Editor):
    def __init__(self, option: Option[Any]) -> None:
        super().__init__(option)
        count = option.kind.least if isinstance(option.kind, ListOf) else 1
        names = (
            [f"{option.label}, file {x + 1}" for x in range(count)] if count > 1 else [option.label]
        )
        self._fields = [self._line_edit(name) for name in names]
        # A config may name more files than have a field.
        self._further: tuple[object, ...] = ()
        for field, name in zip(self._fields, names, strict=True):
            browse = button("Browse…", partial(self._browse, field), name=f"Browse for {name}")
            self._lines.addLayout(row(field, browse))

    def value(self) -> object:
        if not (paths := [x.text() for x in self._fields if x.text().strip()]):
            return Unset
        is_list = isinstance(self.option.kind, ListOf)
        return self.option.kind.parse([*paths, *self._further] if is_list else paths[0])

    def show_value(self, value: object, chosen: bool) -> None:
        paths = (value if isinstance(value, tuple) else (value,)) if chosen else ()
        self._further = paths[len(self._fields) :]
        for field, path in zip(self._fields, (*paths, *[""] * len(self._fields)), strict=False):
            _set_text(field, value_text(path))

    def _browse(self, field: QLineEdit) -> None:
        def picked(path: Path) -> None:
            field.setText(str(path))
            self._pick()

        filters = [] if self.option.kind.placeholder == "FOLDER" else [dialogs.ALL_FILES]
        dialogs.pick_file(self, self.option.label, filters, "", picked)


def editor_for(option: Option[Any]) -> Editor:
    match option.kind:
        case Switch():
            return _SwitchEditor(option)
        case Choice(choices):
            return _ChoiceEditor(option, choices)
        case ListOf(least=0):
            return _SwitchWithWords(option)
    return _PathsEditor(option) if holds_paths(option) else _TextEditor(option)


def _set_text(field: QLineEdit, text: str) -> None:
    if field.text() != text:
        field.setText(text)
        field.setCursorPosition(0)
