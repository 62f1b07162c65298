"""An address for a phone's camera."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

_SIDE = 132
# The standard's own margin, in modules.
_QUIET_ZONE = 4


class QrCode(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._text = ""
        self._modules: list[list[int]] = []
        self.setFixedSize(_SIDE, _SIDE)

    def show_text(self, text: str) -> None:
        self.setVisible(bool(text))
        if text and text != self._text:
            import segno

            self._text = text
            self._modules = [list(x) for x in segno.make_qr(text).matrix_iter(border=_QUIET_ZONE)]
            self.setAccessibleName(f"QR code of {text}")
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Black on white in either theme, and on whole pixels: scanners need both."""
        ratio, count = self.devicePixelRatioF(), len(self._modules) or 1
        size = int(_SIDE * ratio / count) / ratio
        start = int((_SIDE - size * count) * ratio / 2) / ratio
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.white)
            for y, modules in enumerate(self._modules):
                for x in (x for x, is_dark in enumerate(modules) if is_dark):
                    module = QRectF(start + x * size, start + y * size, size, size)
                    painter.fillRect(module, Qt.GlobalColor.black)
