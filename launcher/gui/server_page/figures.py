"""How the server is doing."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout

from launcher import events
from launcher.gui.widgets import STRETCH, Card, column, label
from launcher.texts import printable, shortened
from launcher.units import size_text, speed_text

_TITLES = ("Speed", "Requests", "Context", "Memory")


class Figures(Card):
    def __init__(self) -> None:
        super().__init__()
        self.values = {title: label() for title in _TITLES}
        grid = QGridLayout()
        grid.setHorizontalSpacing(16)
        for index, (title, value) in enumerate(self.values.items()):
            grid.addWidget(label(title, scale=1, wrap=False), index, 0, Qt.AlignmentFlag.AlignTop)
            grid.addWidget(value, index, 1)
        grid.setColumnStretch(1, 1)
        self.fill(column(grid, STRETCH))
        self.reset()

    def reset(self) -> None:
        self._memory: events.Memory | None = None
        self._replies = self._open_requests = self._context_tokens = 0
        self._tokens_per_s = 0.0
        self._refresh()

    def take(self, event: events.Event) -> None:
        match event:
            case events.Memory():
                self._memory = event
            case events.Swapped(loaded=False):
                self._memory = None
            case events.Busy(open_requests):
                self._open_requests = open_requests
            case events.Replied(context_tokens, tokens_per_s):
                self._replies += 1
                self._context_tokens = context_tokens or self._context_tokens
                self._tokens_per_s = tokens_per_s or self._tokens_per_s
            case _:
                return
        self._refresh()

    def _refresh(self) -> None:
        texts = self._texts(self._memory) if self._memory else ["\N{EN DASH}"] * len(_TITLES)
        for value, text in zip(self.values.values(), texts, strict=True):
            value.setText(text)

    def _texts(self, memory: events.Memory) -> list[str]:
        measured = (
            f"{speed_text(self._tokens_per_s)} in the last reply"
            if self._tokens_per_s
            else "No reply yet"
        )
        predicted = memory.predicted_tokens_per_s
        estimate = f" (estimated {speed_text(predicted)})" if predicted else ""
        whole, used = memory.context_tokens, self._context_tokens
        devices = zip(memory.titles, memory.used_bytes, memory.planned_bytes, strict=True)
        return [
            measured + estimate,
            f"{self._replies:,} done, {self._open_requests} in progress",
            f"{used:,} of {whole:,} tokens ({used / whole:.0%}) in the last request"
            if used
            else f"{whole:,} tokens, none used yet",
            "\n".join(
                f"{shortened(printable(title), 70)}: {size_text(taken)} used, "
                f"{size_text(planned)} planned"
                for title, taken, planned in devices
            ),
        ]
