"""Asks for the memory of a machine that is not here."""

import re

from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from launcher.gui import dialogs
from launcher.gui.state.document import Document
from launcher.gui.widgets import holding, label, set_role
from launcher.gui.wording import counted
from launcher.probing.simulated_machine import SimulatedMachine, simulated_machine
from launcher.texts import shortened
from launcher.units import GIB, MIB, size_text
from runtime.errors import UsageError

_SIZE = re.compile(r"\d+(?:\.\d+)?\s*(?:[MGT](?:i?B)?)?", re.IGNORECASE)
# A larger number with no unit is probably in MB, or the name of a card.
_MOST_GB = {"VRAM": 512, "RAM": 2048}
_HINT = "Sizes are in GB unless marked, as in 9740M. Leave the VRAM empty for no GPU."


def parse_machine(cards: str, ram: str) -> SimulatedMachine:
    """More forgiving than the flags: the unit may be left out, and spaces or + may separate."""
    card_sizes, ram_sizes = _sizes(cards, "VRAM"), _sizes(ram, "RAM")
    if len(ram_sizes) > 1:
        raise UsageError("The RAM is one size, such as 64.", "")
    return simulated_machine(",".join(card_sizes), next(iter(ram_sizes), None))


def ask_for_machine(parent: QWidget, document: Document) -> None:
    before = document.simulated
    cards = QLineEdit(", ".join(_typed(gpu.free_bytes) for gpu in before.gpus or ()))
    cards.setPlaceholderText("such as 24, 10")
    ram = QLineEdit("" if before.ram_bytes is None else _typed(before.ram_bytes))
    ram.setPlaceholderText("enough")
    form, understood = QFormLayout(), label()
    form.addRow("Free &VRAM of each GPU", cards)
    form.addRow("Free &RAM", ram)
    answers = {
        "&Plan": lambda: document.simulate(parse_machine(cards.text(), ram.text())),
        "Cancel": None,
    }
    understood.setMinimumHeight(understood.fontMetrics().height() * 2)
    question = dialogs.ask(
        parent, "Plan for another machine", [holding(form), _HINT, understood], answers
    )

    def check() -> None:
        try:
            gpus = parse_machine(cards.text(), ram.text()).gpus or ()
        except UsageError as error:
            text, valid = error.cause.replace("--gpus", "This").replace("--ram", "The RAM"), False
        else:
            sizes = ", ".join(size_text(gpu.free_bytes) for gpu in gpus)
            text, valid = f"{counted(len(gpus), 'GPU')}: {sizes}" if gpus else "No GPU", True
        understood.setText(text)
        set_role(understood, "" if valid else "bad")
        question.buttons[0].setEnabled(valid)

    for field in (cards, ram):
        field.textChanged.connect(check)
    check()
    cards.setFocus()


def _sizes(text: str, what: str) -> list[str]:
    if stray := _SIZE.sub("", text).strip(" ,;+"):
        raise UsageError(
            f"The {what} cannot hold {shortened(stray, 20)!r}. Give sizes, such as 24.", ""
        )
    if re.fullmatch(r"\s*\d+,5\s*\w*\s*", text):
        raise UsageError(
            "Write a decimal with a point (7.5), or two sizes with a space (7, 5).", ""
        )
    for size in _SIZE.findall(text):
        if size.strip()[-1].isdigit() and float(size) > _MOST_GB[what]:
            raise UsageError(f"{size.strip()} GB is unusually large. Give its unit: M or G.", "")
    return [f"{x}G" if x.strip()[-1].isdigit() else x for x in _SIZE.findall(text)]


def _typed(size_bytes: int) -> str:
    return f"{size_bytes // MIB}M" if size_bytes % GIB else str(size_bytes // GIB)
