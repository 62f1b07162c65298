"""Rules that put single tensors somewhere else than their layer."""

import re
from collections.abc import Iterable, Mapping, Sequence

from launcher.models.layout import ModelLayout
from launcher.planning.options import PlacementOptions
from runtime.protocol import CPU, Device, TensorOverride

EXPERT_TENSORS = r"ffn_(up|down|gate|gate_up)_(ch|)exps"


def in_blocks(blocks: Iterable[int], tensors: str, device: str) -> TensorOverride:
    return TensorOverride(rf"blk\.({'|'.join(map(str, blocks))})\.{tensors}", device)


def rules_for(moved: Mapping[tuple[int, str], str]) -> tuple[TensorOverride, ...]:
    """As few rules as will send each (block, role) to its device."""
    roles: dict[tuple[int, str], list[str]] = {}
    for (block, role), device in sorted(moved.items()):
        roles.setdefault((block, device), []).append(re.escape(role))
    blocks: dict[tuple[str, str], list[int]] = {}
    for (block, device), names in roles.items():
        blocks.setdefault(("|".join(names), device), []).append(block)
    return tuple(
        in_blocks(numbers, rf"({names})\.", device) for (names, device), numbers in blocks.items()
    )


def as_text(rules: Iterable[TensorOverride]) -> str:
    """In the form that --overridetensors takes."""
    return ",".join(f"{rule.pattern}={rule.device}" for rule in rules)


def asked_overrides(
    placement: PlacementOptions, model: ModelLayout, gpus: Sequence[Device], notices: list[str]
) -> tuple[TensorOverride, ...]:
    names = {name.lower(): name for name in (CPU, *(gpu.name for gpu in gpus))}
    asked = placement.tensor_overrides
    rules = [
        TensorOverride(rule.pattern, names[rule.device.lower()])
        for rule in asked
        if rule.device.lower() in names
    ]
    if absent := dict.fromkeys(rule.device for rule in asked if rule.device.lower() not in names):
        notices.append(
            f"overridetensors rules for absent devices are dropped: {', '.join(absent)}."
        )
    if placement.cpu_expert_layers and not model.expert_count:
        notices.append("moecpu does nothing here: the model has no experts.")
    elif blocks := min(placement.cpu_expert_layers, model.block_count):
        rules.append(in_blocks(range(blocks), EXPERT_TENSORS, CPU))
    return tuple(rules)
