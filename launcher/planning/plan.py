"""Settings, a model and a machine in; what to load out."""

from dataclasses import dataclass, replace
from pathlib import Path

from launcher.hardware.machine import Machine
from launcher.models.layout import ModelLayout
from launcher.planning.backends import choose_gpus
from launcher.planning.overrides import asked_overrides
from launcher.planning.spec import unplaced_spec
from launcher.settings.options import hardware, text
from launcher.settings.values import Settings
from runtime.protocol import ALL_LAYERS, LoadSpec


@dataclass(frozen=True)
class Plan:
    spec: LoadSpec
    notices: tuple[str, ...]


def make_plan(settings: Settings, model: ModelLayout, machine: Machine, lora: Path | None) -> Plan:
    notices: list[str] = []
    context = settings[text.CONTEXT]
    if not settings.is_chosen(text.CONTEXT):
        context = min(context, model.trained_context or context)
    choice = choose_gpus(settings, machine.gpus, notices)
    automatic = settings[hardware.AUTOFIT]
    layers = (
        ALL_LAYERS if automatic and settings[hardware.GPU_LAYERS] else settings[hardware.GPU_LAYERS]
    )
    if settings[hardware.SPLIT_MODE] == "row":
        notices.append("This engine cannot split by row, so it splits by layer.")
    spec = replace(
        unplaced_spec(settings, model, machine.cpu, lora, context, notices),
        devices=tuple(gpu.name for gpu in choice.gpus),
        gpu_layers=layers if choice.gpus else 0,
        tensor_split=choice.shares,
        main_gpu=choice.main,
        split_mode="tensor"
        if settings[hardware.SPLIT_MODE] == "tensor" and len(choice.gpus) > 1
        else "layer",
        tensor_overrides=()
        if automatic
        else asked_overrides(settings, model, choice.gpus, notices),
    )
    return Plan(spec, tuple(notices))
