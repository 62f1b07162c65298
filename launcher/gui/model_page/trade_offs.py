"""The settings that trade memory for speed or quality, each with the figure that it moves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from launcher.gui.state import edits
from launcher.gui.state.document import Document
from launcher.gui.state.live_plan import LivePlan
from launcher.gui.widgets import STRETCH, Card, ValueBox, column, holding, label, row, set_tooltip
from launcher.launching.planner import PlanReport
from launcher.planning.plan import Plan
from launcher.settings.option import Option
from launcher.settings.options import hardware
from launcher.units import size_text, speed_text

_BATCHES = (64, 128, 256, 512, 1024, 2048, 4096)
_AUTOMATIC = None

Names = Mapping[object, str]


@dataclass(frozen=True)
class _TradeOff:
    option: Option[Any]
    title: str
    # What is on offer. Nothing, where the model has no use for it.
    names: Callable[[PlanReport], Names]
    # The part of the bars that it moves, and that part's size under a plan.
    part: str
    figure: Callable[[Plan], str]


def _cache_types(_: PlanReport) -> Names:
    names = {**hardware.CACHE_TYPE.named_values}
    return {_AUTOMATIC: names.pop(hardware.CACHE_TYPE.default), **names}


def _batches(_: PlanReport) -> Names:
    return {_AUTOMATIC: "Automatic", **{x: f"{x:,} tokens" for x in _BATCHES}}


def _threads(report: PlanReport) -> Names:
    counts = range(1, report.inputs.machine.cpu.logical_cpus + 1)
    return {_AUTOMATIC: "Automatic", **{count: str(count) for count in counts}}


def _expert_layers(report: PlanReport) -> Names:
    model = report.inputs.model
    if not (model.expert_count and report.inputs.machine.gpus):
        return {}
    some: Names = {x: f"Of {x} layer{'s' * (x > 1)}" for x in range(1, model.block_count)}
    return {_AUTOMATIC: "Automatic", **some, hardware.CPU_EXPERT_LAYERS.kind.bare: "Of all layers"}


def _cache(plan: Plan) -> str:
    return size_text(sum(device.use.cache_bytes for device in plan.devices))


def _compute(plan: Plan) -> str:
    return size_text(sum(x.use.compute_bytes + x.use.other_bytes for x in plan.devices))


_TRADE_OFFS = (
    _TradeOff(hardware.CACHE_TYPE, "KV cache type", _cache_types, "KV cache", _cache),
    _TradeOff(
        hardware.NO_FLASH_ATTENTION,
        "Flash attention",
        lambda _: {_AUTOMATIC: "On", True: "Off"},
        "Compute",
        _compute,
    ),
    _TradeOff(hardware.BATCH, "Batch size", _batches, "Compute", _compute),
    _TradeOff(hardware.THREADS, "Threads", _threads, "Speed", lambda x: speed_text(x.tokens_per_s)),
    _TradeOff(
        hardware.CPU_EXPERT_LAYERS,
        "Experts in RAM",
        _expert_layers,
        "Weights in RAM",
        lambda plan: size_text(plan.devices[-1].use.weights_bytes),
    ),
)


class TradeOffs(Card):
    def __init__(self, document: Document, live_plan: LivePlan) -> None:
        super().__init__()
        self._document, self._live_plan = document, live_plan
        # The one that was changed last, its figure before that, and the settings that it left.
        self._before: tuple[_TradeOff, str, object] | None = None
        self.boxes = {x.option.key: ValueBox(x.title, {_AUTOMATIC: ""}) for x in _TRADE_OFFS}
        self.effects = {x.option.key: label(role="muted") for x in _TRADE_OFFS}
        self._columns, layout = {}, row(spacing=14)
        for each in _TRADE_OFFS:
            box, effect = self.boxes[each.option.key], self.effects[each.option.key]
            box.currentIndexChanged.connect(partial(self._choose, each))
            box.setAccessibleDescription(each.option.form_help)
            set_tooltip(box, each.option.form_help)
            title = label(each.title, scale=1, wrap=False)
            self._columns[each] = holding(column(title, box, effect, STRETCH, spacing=3))
            layout.addWidget(self._columns[each], 1)
        self.fill(layout)

    def refresh(self) -> None:
        preview, settings = self._live_plan.preview, self._document.settings
        self.setVisible(bool(report := preview.plan_report))
        for each in _TRADE_OFFS if report else ():
            assert report
            option, names = each.option, each.names(report)
            is_set = settings.is_chosen(option) and (
                settings[option] != option.default or settings[option] in names
            )
            self._columns[each].setVisible(bool(names) or is_set)
            names = names or {_AUTOMATIC: "Automatic"}
            self.boxes[option.key].offer(names, settings[option] if is_set else _AUTOMATIC)
            if not preview.stale:
                self.effects[option.key].setText(self._effect(each, report.plan))

    def _effect(self, trade_off: _TradeOff, plan: Plan) -> str:
        figure, change = trade_off.figure(plan), ""
        if self._before and self._before[::2] == (trade_off, self._document.settings):
            change = ", as before" if self._before[1] == figure else f", was {self._before[1]}"
        return f"{trade_off.part} {figure}{change}"

    def _choose(self, trade_off: _TradeOff, _: int) -> None:
        report, value = self._live_plan.preview.plan_report, self.boxes[trade_off.option.key].value
        option, settings = trade_off.option, self._document.settings
        if option is hardware.CPU_EXPERT_LAYERS:
            settings = edits.by_hand(settings)
        settings = (
            settings.without(option) if value is _AUTOMATIC else settings.with_value(option, value)
        )
        self._before = (trade_off, trade_off.figure(report.plan), settings) if report else None
        self._document.edit(settings)
