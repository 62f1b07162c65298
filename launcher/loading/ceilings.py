"""Remembers how much memory worked, where a plan that should have fitted ran out of it."""

import hashlib
import json
from pathlib import Path

from launcher import storage
from launcher.planning.situation import Situation
from runtime.files import replacing

FORMAT_VERSION = 1


def ceilings_path(situation: Situation) -> Path:
    """One file for each model and set of devices, so that two servers never write the same one."""
    model = situation.model
    devices = [(gpu.name, gpu.description, gpu.total_bytes) for gpu in situation.machine.gpus]
    identity = json.dumps([model.path.name, model.size_bytes, devices])
    return (
        storage.home() / "ceilings" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
    )


def recall(situation: Situation) -> dict[str, int]:
    try:
        stored = json.loads(ceilings_path(situation).read_bytes())
        return {device: int(size) for device, size in stored["ceiling_bytes"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        # Without it we only learn the same again.
        return {}


def remember(situation: Situation) -> None:
    path = ceilings_path(situation)
    stored = {
        "format": FORMAT_VERSION,
        "model": situation.model.path.name,
        "ceiling_bytes": situation.ceilings,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(stored, indent=2), encoding="ascii")
