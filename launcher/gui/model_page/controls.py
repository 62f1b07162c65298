"""The few settings that decide what fits: context, layers and split."""

from functools import partial
from itertools import zip_longest

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QFormLayout, QLineEdit, QPushButton, QSlider, QSpinBox, QWidget

from launcher.gui.state import edits
from launcher.gui.state.document import Document
from launcher.gui.state.live_plan import LivePlan
from launcher.gui.state.plan_preview import PlanPreview
from launcher.gui.widgets import (
    STRETCH,
    Card,
    button,
    column,
    holding,
    ignore_wheel,
    label,
    row,
    show_text,
    spin_box,
)
from launcher.gui.wording import counted
from launcher.planning.alternatives import Alternative
from launcher.planning.plan import Plan
from launcher.settings.as_words import value_text
from launcher.settings.kinds import Integer
from launcher.settings.options.hardware import TENSOR_SPLIT
from launcher.settings.options.text import CONTEXT
from launcher.units import speed_text

# Four steps to each doubling, so that both 2,048 and 131,072 are easy to hit.
_CONTEXTS = sorted(
    {256, 512, 768, *(2**x * y // 4 for x in range(10, 21) for y in (4, 5, 6, 7)), 2**21}
)
_MOST_ALTERNATIVES = 5
_CLEARER = {
    "q8_0 cache": "Half-size KV cache (q8_0), nearly lossless",
    "q4_0 cache": "Quarter-size KV cache (q4_0), less exact",
}
_WORDS_PER_TOKEN = 0.75


class Controls(Card):
    def __init__(self, document: Document, live_plan: LivePlan) -> None:
        super().__init__()
        self._document, self._live_plan = document, live_plan
        self._stops = _CONTEXTS
        self._offered: list[Alternative] = []
        self.fill(
            column(
                self._context_part(),
                self._placement_part(),
                self._advice_part(),
                STRETCH,
                spacing=14,
            )
        )

        document.replaced.connect(self._forget_typing)

    def refresh(self) -> None:
        preview = self._live_plan.preview
        self._show_context(preview)
        self._show_placement(preview)
        self._show_advice(preview)

    def take_ratio(self) -> bool:
        if not self.ratio.isModified():
            return True
        typed = self.ratio.text().replace(":", " ").replace("/", " ").strip()
        try:
            shares = TENSOR_SPLIT.kind.parse(typed) if typed else None
        except ValueError:
            shares = ()
        if typed and not any(shares or ()):
            show_text(self._ratio_fault, "Give one number for each GPU, such as 3 1.")
            return False
        self._forget_typing()
        self._document.edit(edits.with_ratio(self._document.settings, shares))
        return True

    def _context_part(self) -> QWidget:
        assert isinstance(CONTEXT.kind, Integer)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setPageStep(4)
        self.context = spin_box("Context size in tokens")
        self.context.setSingleStep(1024)
        self.context.setRange(CONTEXT.kind.minimum, CONTEXT.kind.maximum)
        self.slider.setAccessibleName("Context size slider")
        self.slider.valueChanged.connect(lambda x: self._document.set(CONTEXT, self._stops[x]))
        self.context.valueChanged.connect(partial(self._document.set, CONTEXT))
        ignore_wheel(self.slider)
        title = label("Conte&xt", scale=1, wrap=False)
        title.setBuddy(self.slider)
        self._automatic_context = button(
            "Automatic", lambda: self._document.unset(CONTEXT), name="Automatic context"
        )
        self._context_hint = label(role="muted")
        return holding(
            column(
                row(title, STRETCH, self._automatic_context),
                row(self.slider, self.context),
                self._context_hint,
                spacing=4,
            )
        )

    def _placement_part(self) -> QWidget:
        document = self._document
        self.layers, self.ratio = spin_box("GPU layers"), QLineEdit()
        self.ratio.setAccessibleName("Tensor split")
        self.layers.valueChanged.connect(
            lambda x: document.edit(edits.with_total_layers(document.settings, x))
        )
        self.ratio.editingFinished.connect(self.take_ratio)
        self._form = QFormLayout()
        self._form.addRow("&GPU layers", self.layers)
        self._form.addRow("Tenso&r split", self.ratio)
        self._ratio_fault, self._suggestion = label(role="bad"), label(role="muted")
        self._automatic_placement = button(
            "Automatic", self._place_automatically, name="Automatic placement"
        )
        title = row(label("Placement", scale=1, wrap=False), STRETCH, self._automatic_placement)
        self._placement = holding(
            column(title, self._form, self._ratio_fault, self._suggestion, spacing=4)
        )
        self._ratio_fault.hide()
        return self._placement

    def _advice_part(self) -> QWidget:
        self._advice_title = label(scale=1)
        self._choices = [
            button("", partial(self._take_advice, x), "choice") for x in range(_MOST_ALTERNATIVES)
        ]
        self._advice = holding(column(self._advice_title, *self._choices, spacing=4))
        return self._advice

    def _show_context(self, preview: PlanPreview) -> None:
        settings = self._document.settings
        chosen = settings.is_chosen(CONTEXT)
        planned = preview.plan_report.plan.spec.context_tokens if preview.plan_report else 0
        tokens = settings[CONTEXT] if chosen or not planned else planned
        trained = preview.model.layout.trained_context if preview.model else 0
        with QSignalBlocker(self.slider), QSignalBlocker(self.context):
            if not self.slider.isSliderDown():
                most = min(max(trained, tokens), _CONTEXTS[-1])
                self._stops = sorted({*(x for x in _CONTEXTS if x <= most), tokens, most})
                self.slider.setRange(0, len(self._stops) - 1)
                self.slider.setValue(self._stops.index(tokens))
            _show_number(self.context, tokens)
        self.slider.setAccessibleDescription(f"{tokens} tokens")
        _show_mode(self._automatic_context, automatic=not chosen)
        words = int(float(f"{tokens * _WORDS_PER_TOKEN:.2g}"))
        beyond = " That is more than it was trained on." if 0 < trained < tokens else ""
        self._context_hint.setText(f"The model keeps about {words:,} words in view.{beyond}")

    def _show_placement(self, preview: PlanPreview) -> None:
        settings, plan_report = self._document.settings, preview.plan_report
        gpus = plan_report.inputs.machine.gpus if plan_report else ()
        automatic = edits.is_automatic(settings)
        self._placement.setVisible(bool(gpus) or not automatic)
        _show_mode(self._automatic_placement, automatic)
        names = edits.cards_in_use(settings, gpus)
        self._form.setRowVisible(self.layers, bool(names))
        self._form.setRowVisible(self.ratio, len(names) > 1)
        if len(names) < 2:
            self._forget_typing()
        if not (plan_report and gpus):
            show_text(
                self._suggestion,
                "These settings place layers on GPUs, but none is in use." if plan_report else "",
            )
            return
        plan = plan_report.plan
        total = sum(device.layers for device in plan.devices)
        with QSignalBlocker(self.layers):
            # It would wipe out a number that is half typed.
            if self.layers.suffix() != f" of {total}":
                self.layers.setMaximum(total)
                self.layers.setSuffix(f" of {total}")
            if not preview.stale:
                _show_number(self.layers, plan.spec.gpu_layers)
        if not self.ratio.isModified():
            self.ratio.setText("" if automatic else value_text(settings[TENSOR_SPLIT]))
        self.ratio.setPlaceholderText(f"{_split(plan, names)} (automatic)")
        suggested = preview.advice.automatic if plan.by_hand else plan
        show_text(self._suggestion, _suggestion(suggested, names) if suggested and names else "")

    def _show_advice(self, preview: PlanPreview) -> None:
        self._offered = preview.advice.alternatives[:_MOST_ALTERNATIVES]
        for choice, offer in zip_longest(self._choices, self._offered):
            choice.setVisible(bool(offer))
            if offer:
                change = _CLEARER.get(offer.change, offer.change[0].upper() + offer.change[1:])
                choice.setText(f"{change}\n{offer.gain}, {speed_text(offer.plan.tokens_per_s)}")
        short = preview.plan_report and preview.plan_report.plan.problem
        self._advice_title.setText(
            "Ways to make it fit" if short and self._offered else "Alternatives"
        )
        self._advice.setVisible(bool(self._offered))

    def _place_automatically(self) -> None:
        self._forget_typing()
        self._document.edit(edits.automatic(self._document.settings))

    def _forget_typing(self) -> None:
        self.ratio.setModified(False)
        self._ratio_fault.hide()

    def _take_advice(self, index: int) -> None:
        flags = self._offered[index].flags.split()
        if flags == ["--autofit"]:
            self._document.edit(edits.without_placement(self._document.settings))
        else:
            self._document.apply_flags(flags)


def _show_number(box: QSpinBox, number: int) -> None:
    """A dry run may correct the plan while the user is typing."""
    is_half_typed = box.hasFocus() and box.cleanText() != box.textFromValue(box.value())
    if box.value() != number and not is_half_typed:
        box.setValue(number)


def _show_mode(switch: QPushButton, automatic: bool) -> None:
    switch.setText("\N{CHECK MARK} Automatic" if automatic else "Back to automatic")
    switch.setEnabled(not automatic)


def _split(plan: Plan, names: list[str]) -> str:
    layers = {device.name: device.layers for device in plan.devices}
    return " ".join(str(layers.get(name, 0)) for name in names)


def _suggestion(plan: Plan, names: list[str]) -> str:
    split = f", split {_split(plan, names)}" if len(names) > 1 else ""
    return f"Suggested: {counted(plan.spec.gpu_layers, 'layer')}{split}."
