"""One device's memory, as a stacked bar with its figures beneath."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from launcher.gui.theme import colours
from launcher.planning.plan import Resident
from launcher.planning.verdict import ASSUMED_RAM, DevicePlan
from launcher.units import size_text

_BAR_HEIGHT = 22
_GAP = 5
_KEY_SIZE = 10
_KEY_SPACING = 14
_STRIPE_SPACING = 7
_THINNEST_PART = 2


@dataclass(frozen=True)
class Part:
    name: str
    size_bytes: int
    # A field of the theme's colours. Free memory has none.
    colour: str = ""
    striped: bool = False
    estimated: bool = False

    @property
    def text(self) -> str:
        return f"{self.name} {'~' if self.estimated else ''}{size_text(self.size_bytes)}"


def parts_of(device: DevicePlan, total_bytes: int, before: Sequence[Resident] = ()) -> list[Part]:
    others = [Part(x.role.title.capitalize(), x.bytes_on(device.name), "resident") for x in before]
    use, known = device.use, device.description != ASSUMED_RAM
    reserve = min(device.reserve_bytes, max(device.spare_bytes, 0)) if use.total_bytes else 0
    parts = (
        Part("Used by others", max(total_bytes - max(device.free_bytes, 0), 0), "others"),
        *others,
        Part("Weights", use.weights_bytes, "weights"),
        Part("KV cache", use.cache_bytes, "cache"),
        Part(
            "Compute",
            use.compute_bytes + use.other_bytes - sum(part.size_bytes for part in others),
            "compute",
            estimated=device.compute_is_estimate,
        ),
        Part("Free", max(device.spare_bytes - reserve, 0) if known else 0),
        Part("Reserve", reserve if known else 0, "others", striped=True),
    )
    return [part for part in parts if part.size_bytes]


class MemoryBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[Part] = []
        self.excess_bytes = 0
        # With no size to be a share of, a bar would look full. Only the figures are shown then.
        self.has_scale = True
        policy = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.setToolTip(
            "Weights: the model itself.\n"
            "KV cache: the text in view, which grows with the context.\n"
            "Compute: working space.\nReserve: kept free for the driver and the system."
        )

    def show_device(self, device: DevicePlan, total_bytes: int, before: Sequence[Resident]) -> None:
        self.parts = parts_of(device, total_bytes, before)
        self.has_scale = device.description != ASSUMED_RAM
        self.excess_bytes = max(-device.spare_bytes, 0)
        figures = [part.text for part in self.parts]
        figures += [f"{size_text(self.excess_bytes)} too much"] if self.excess_bytes else []
        self.setAccessibleName(f"Memory of {device.title}")
        self.setAccessibleDescription(", ".join(figures))
        self.updateGeometry()
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(300, self.heightForWidth(self.width()))

    def heightForWidth(self, width: int) -> int:
        last_line = max((x.y() for x in self._key_places(width)), default=_BAR_HEIGHT + _GAP)
        return int(last_line) + self.fontMetrics().height()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.has_scale:
                self._paint_bar(painter, QRectF(0.5, 3.5, self.width() - 1, _BAR_HEIGHT))
            metrics = self.fontMetrics()
            for part, corner in zip(self.parts, self._key_places(self.width()), strict=True):
                top = corner.y() + (metrics.height() - _KEY_SIZE) / 2
                key = QRectF(corner.x() + 0.5, top, _KEY_SIZE, _KEY_SIZE)
                _fill(painter, key, part)
                painter.setPen(QColor(colours().line))
                painter.drawRect(key)
                painter.setPen(QColor(colours().text))
                painter.drawText(corner + QPointF(_KEY_SIZE + _GAP, metrics.ascent()), part.text)

    def _paint_bar(self, painter: QPainter, frame: QRectF) -> None:
        theme, outline = colours(), QPainterPath()
        outline.addRoundedRect(frame, 4, 4)
        whole = sum(part.size_bytes for part in self.parts) or 1
        widths = [max(_THINNEST_PART, frame.width() * x.size_bytes / whole) for x in self.parts]
        painter.save()
        painter.setClipPath(outline)
        left = frame.left()
        for part, width in zip(self.parts, widths, strict=True):
            width *= frame.width() / sum(widths)
            _fill(painter, QRectF(left, frame.top(), width, frame.height()), part)
            left += width
        # The device ends here. What lies beyond is struck through, behind a post.
        beyond = frame.adjusted(
            min(frame.width() * (1 - self.excess_bytes / whole), frame.width() - 8), 0, 0, 0
        )
        if self.excess_bytes:
            veil = QColor(theme.bad_ground)
            veil.setAlphaF(0.75)
            painter.fillRect(beyond, veil)
            _stripe(painter, beyond, QPen(QColor(theme.bad), 2.5))
        painter.restore()
        painter.setPen(QColor(theme.bad if self.excess_bytes else theme.line))
        painter.drawPath(outline)
        if self.excess_bytes:
            painter.setPen(QPen(QColor(theme.text), 3))
            painter.drawLine(beyond.topLeft() - QPointF(0, 3), beyond.bottomLeft() + QPointF(0, 2))

    def _key_places(self, room: int) -> list[QPointF]:
        metrics, places = self.fontMetrics(), []
        x, y = 0, _BAR_HEIGHT + _GAP + 3 if self.has_scale else 0
        for part in self.parts:
            width = _KEY_SIZE + _GAP + metrics.horizontalAdvance(part.text)
            if x and x + width > room:
                x, y = 0, y + metrics.height()
            places.append(QPointF(x, y))
            x += width + _KEY_SPACING
        return places


def _fill(painter: QPainter, area: QRectF, part: Part) -> None:
    theme = colours()
    solid = part.colour and not part.striped
    painter.fillRect(area, QColor(getattr(theme, part.colour) if solid else theme.window))
    if part.striped:
        _stripe(painter, area, QPen(QColor(getattr(theme, part.colour)), 1.5))


def _stripe(painter: QPainter, area: QRectF, pen: QPen) -> None:
    painter.save()
    painter.setClipRect(area, Qt.ClipOperation.IntersectClip)
    painter.setPen(pen)
    for x in range(int(area.left() - area.height()), int(area.right()) + 1, _STRIPE_SPACING):
        painter.drawLine(QPointF(x, area.bottom()), QPointF(x + area.height(), area.top()))
    painter.restore()
