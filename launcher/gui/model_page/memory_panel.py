"""The verdict, and a row for each device."""

from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QCheckBox, QWidget

from launcher.gui.model_page.memory_bar import MemoryBar
from launcher.gui.model_page.other_machine import ask_for_machine
from launcher.gui.state import edits
from launcher.gui.state.document import Document
from launcher.gui.state.live_plan import LivePlan
from launcher.gui.widgets import (
    STRETCH,
    Card,
    button,
    chain_focus,
    column,
    flush,
    holding,
    label,
    literal,
    row,
    set_role,
    show_text,
    spin_box,
)
from launcher.gui.wording import counted
from launcher.launching.planner import PlanReport
from launcher.models.facts import title_of
from launcher.planning.plan import Plan
from launcher.planning.slowness import is_slow, remedy_text, why_slow
from launcher.planning.verdict import ASSUMED_RAM, DevicePlan
from launcher.probing.simulated_machine import THIS_MACHINE
from launcher.settings.options.hardware import CPU_ONLY
from launcher.texts import printable, shortened
from launcher.units import size_text, speed_text
from runtime.protocol import CPU


class DeviceRow(QWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        is_ram = name == CPU
        self.switch, self._ram_title = QCheckBox(), label("RAM", scale=1, wrap=False)
        self.switch.setFont(self._ram_title.font())
        self.layers, self._ram_layers = spin_box(f"Layers on {name}"), label(wrap=False)
        self.switch.setAccessibleName(f"Use {name}")
        self.layers.setSuffix(" layers")
        self._total, self.bar = label(role="muted"), MemoryBar()
        top = row(
            self._ram_title if is_ram else self.switch, self._ram_layers if is_ram else self.layers
        )
        top.insertWidget(1, self._total, 1)
        layout = column(top, self.bar, spacing=1)
        self.setLayout(flush(layout))

    def show_device(
        self, device: DevicePlan, plan_report: PlanReport, on: bool, fresh: bool
    ) -> None:
        self.bar.show_device(
            device, plan_report.total_bytes.get(device.name, 0), plan_report.plan.before
        )
        description = "" if device.description == "simulated" else f"  {device.description}"
        self.switch.setText(literal(shortened(printable(device.name + description), 40)))
        self._total.setText(_total_text(device) if on else "switched off")
        set_role(self._total, "bad" if device.spare_bytes < 0 else "muted")
        self._ram_layers.setText(counted(device.layers, "layer"))
        with QSignalBlocker(self.switch), QSignalBlocker(self.layers):
            self.switch.setChecked(on)
            self.layers.setEnabled(on)
            if self.layers.maximum() != (total := sum(x.layers for x in plan_report.plan.devices)):
                self.layers.setMaximum(total)
            if fresh and self.layers.value() != device.layers:
                self.layers.setValue(device.layers)


class MemoryPanel(Card):
    def __init__(
        self, document: Document, live_plan: LivePlan, search: Callable[[str], object]
    ) -> None:
        super().__init__()
        self._document, self._live_plan = document, live_plan
        self.rows: list[DeviceRow] = []
        self.verdict, self._speed = label(scale=1.25), label()
        self._rows_layout, self._footnote = column(spacing=10), label(role="muted")
        self._simulate = button("", lambda: ask_for_machine(self, document))
        self._remedy = label()
        self._find = button("", lambda: search(self._search_words))
        self._search_words = ""
        remedy = row(self._find)
        remedy.insertWidget(0, self._remedy, 1)
        # An empty layout would cap its neighbours' width, and so take the height of the bars.
        self._remedy_row = holding(remedy)
        self._checking = label(role="muted", wrap=False)
        self._checking.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.fill(
            column(
                column(self.verdict, self._speed, self._remedy_row, spacing=0),
                self._rows_layout,
                self._footnote,
                STRETCH,
                row(self._simulate, STRETCH, self._checking),
                spacing=10,
            )
        )

    def refresh(self) -> None:
        preview, document = self._live_plan.preview, self._document
        elsewhere = document.simulated != THIS_MACHINE
        self._simulate.setText(
            "Change &that machine…" if elsewhere else "Plan for ano&ther machine…"
        )
        self._show_remedy()
        self._checking.setText("Checking…" if preview.pending else "")
        plan_report = preview.plan_report
        self._arrange([device.name for device in plan_report.plan.devices] if plan_report else [])
        if not plan_report:
            self.verdict.setText(
                "Working out where it fits…" if preview.pending else "There is no plan yet"
            )
            set_role(self.verdict, "muted")
            show_text(self._speed, "")
            show_text(self._footnote, "")
            return
        plan, gpus = plan_report.plan, plan_report.inputs.machine.gpus
        self.verdict.setText(_verdict(plan, elsewhere))
        set_role(self.verdict, "bad" if plan.problem else "slow" if is_slow(plan) else "good")
        show_text(self._speed, _outcome(plan))
        in_use = [*edits.cards_in_use(document.settings, gpus), CPU]
        for device_row, device in zip(self.rows, plan.devices, strict=True):
            device_row.show_device(device, plan_report, device.name in in_use, not preview.stale)
        if document.settings[CPU_ONLY]:
            footnote = "“CPU only” is set, so no GPU is used."
        elif elsewhere or gpus:
            footnote = ""
        else:
            footnote = (
                "This computer has no GPU that Pannier can use, so the CPU does all the work."
            )
        show_text(self._footnote, footnote)

    def _show_remedy(self) -> None:
        preview = self._live_plan.preview
        report, advice = preview.plan_report, preview.advice
        # The advice comes with the engine's answer, and is for earlier settings until then.
        smaller = None if preview.pending else advice.smaller
        is_due = report and not preview.pending and (is_slow(report.plan) or smaller)
        text = remedy_text(report.plan, advice.automatic, smaller) if report and is_due else ""
        show_text(self._remedy, text)
        self._find.setVisible(bool(smaller))
        self._remedy_row.setVisible(bool(text or smaller))
        if smaller and report:
            self._find.setText(f"Find {smaller.name}")
            self._search_words = title_of(report.inputs.model).removesuffix("-example")

    def _arrange(self, names: list[str]) -> None:
        if names == [each.name for each in self.rows]:
            return
        for old in self.rows:
            self._rows_layout.removeWidget(old)
            old.hide()
            old.deleteLater()
        self.rows = [self._new_row(name) for name in names]
        chain_focus(self.window())

    def _new_row(self, name: str) -> DeviceRow:
        new = DeviceRow(name)
        new.switch.toggled.connect(lambda on: self._switch(name, on))
        new.layers.valueChanged.connect(lambda layers: self._set_layers(name, layers))
        self._rows_layout.addWidget(new)
        return new

    def _switch(self, name: str, on: bool) -> None:
        if plan_report := self._live_plan.preview.plan_report:
            gpus = plan_report.inputs.machine.gpus
            self._document.edit(edits.with_card_switched(self._document.settings, gpus, name, on))

    def _set_layers(self, name: str, layers: int) -> None:
        if plan_report := self._live_plan.preview.plan_report:
            settings, gpus = self._document.settings, plan_report.inputs.machine.gpus
            self._document.edit(
                edits.with_card_layers(settings, gpus, plan_report.plan, name, layers)
            )


def _total_text(device: DevicePlan) -> str:
    needed = size_text(device.use.total_bytes)
    if device.description == ASSUMED_RAM:
        return f"needs {needed}, which that machine is assumed to have"
    if device.spare_bytes < 0:
        return f"\N{BLACK UP-POINTING TRIANGLE} {size_text(-device.spare_bytes)} too much"
    free = size_text(device.free_bytes)
    return f"needs {needed} of the {free} available" if device.use.total_bytes else "not needed"


def _verdict(plan: Plan, elsewhere: bool) -> str:
    where = " on that machine" if elsewhere else ""
    if plan.problem:
        return f"\N{MULTIPLICATION X} It does not fit{where}"
    if plan.devices[-1].spare_bytes < 0:
        return f"\N{BLACK UP-POINTING TRIANGLE} It runs{where}, but partly from disk"
    if is_slow(plan):
        return f"\N{BLACK UP-POINTING TRIANGLE} It fits{where}, but will be slow"
    return f"\N{CHECK MARK} It fits{where}"


def _outcome(plan: Plan) -> str:
    if plan.problem:
        short = [x for x in plan.devices if x.spare_bytes < 0]
        names = ("RAM" if x.name == CPU else x.name for x in short)
        return " ".join(
            f"{name} is {size_text(-x.spare_bytes)} short."
            for name, x in zip(names, short, strict=True)
        )
    if is_slow(plan):
        return why_slow(plan)
    return (
        f"About {speed_text(plan.tokens_per_s)}, estimated. A token is a little less than a word."
    )
