"""Remembers how much memory worked, where a plan that should have fitted ran out of it."""

import json
from pathlib import Path

from launcher import storage
from launcher.planning.inputs import PlanInputs

FORMAT_VERSION = 1


def ceilings_path(inputs: PlanInputs) -> Path:
    model = inputs.model
    devices = [(gpu.name, gpu.description, gpu.total_bytes) for gpu in inputs.machine.gpus]
    return storage.path_for("ceilings", [model.path.name, model.size_bytes, devices])


def recall(inputs: PlanInputs) -> dict[str, int]:
    try:
        stored = json.loads(ceilings_path(inputs).read_bytes())
        return {device: int(size) for device, size in stored["ceiling_bytes"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        # Without it we only learn the same again.
        return {}


def remember(inputs: PlanInputs) -> None:
    stored = {
        "format": FORMAT_VERSION,
        "model": inputs.model.path.name,
        "ceiling_bytes": inputs.ceilings,
    }
    storage.write_json(ceilings_path(inputs), stored)
