"""Where Pannier keeps its files."""

import hashlib
import json
import os
from pathlib import Path

import platformdirs

from runtime.files import replacing


def home() -> Path:
    if chosen := os.environ.get("PANNIER_HOME"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_data_path("pannier", appauthor=False)


def models_folder() -> Path:
    return home() / "models"


def logs_folder() -> Path:
    return home() / "logs"


def log_path() -> Path:
    return logs_folder() / "pannier.log"


def cache_folder() -> Path:
    """Backups and roaming profiles leave it out."""
    if os.environ.get("PANNIER_HOME"):
        return home()
    return platformdirs.user_cache_path("pannier", appauthor=False)


def conversations_folder() -> Path:
    return cache_folder() / "conversations"


def path_for(folder: str, facts: object) -> Path:
    """One file for each set of facts, so that two servers never write the same one."""
    return home() / folder / f"{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]}.json"


def write_json(path: Path, stored: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(stored, indent=2), encoding="ascii")
