"""Remembers how much memory worked, where a plan that should have fitted ran out of it."""

import json
from pathlib import Path

from launcher import storage
from launcher.planning.situation import Situation

FORMAT_VERSION = 1


def ceilings_path(situation: Situation) -> Path:
    model = situation.model
    devices = [(gpu.name, gpu.description, gpu.total_bytes) for gpu in situation.machine.gpus]
    return storage.path_for("ceilings", [model.path.name, model.size_bytes, devices])


def recall(situation: Situation) -> dict[str, int]:
    try:
        stored = json.loads(ceilings_path(situation).read_bytes())
        return {device: int(size) for device, size in stored["ceiling_bytes"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        # Without it we only learn the same again.
        return {}


def remember(situation: Situation) -> None:
    stored = {
        "format": FORMAT_VERSION,
        "model": situation.model.path.name,
        "ceiling_bytes": situation.ceilings,
    }
    storage.write_json(ceilings_path(situation), stored)
