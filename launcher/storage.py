"""Where Pannier keeps its files."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    if chosen := os.environ.get("PANNIER_HOME"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_data_path("pannier", appauthor=False)


def models_folder() -> Path:
    return home() / "models"


def logs_folder() -> Path:
    return home() / "logs"


def cache_folder() -> Path:
    """Backups and roaming profiles leave it out."""
    if os.environ.get("PANNIER_HOME"):
        return home()
    return platformdirs.user_cache_path("pannier", appauthor=False)


def conversations_folder() -> Path:
    return cache_folder() / "conversations"
