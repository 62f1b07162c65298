"""Settings as JSON that keeps who chose each value: for the window's child, and its next start."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from launcher.settings.masking import keep_secrets_from_the_log
from launcher.settings.reading import Unset, read_values
from launcher.settings.values import Chosen, Settings, Source


def to_record(settings: Settings) -> dict[str, Any]:
    chosen = settings.chosen
    return {
        "values": {key: each.value for key, each in chosen.items()},
        "from_file": [key for key, each in chosen.items() if each.source is Source.FILE],
        "config_path": settings.config_path and str(settings.config_path),
    }


def from_record(record: Mapping[str, Any]) -> Settings:
    """Read like a config, so that a key that is renamed later is still understood."""
    chosen = {
        key: Chosen(value, Source.FILE if key in record["from_file"] else Source.FLAG)
        for key, value in read_values(record["values"], lambda key: f'"{key}"').items()
        if value is not Unset
    }
    settings = Settings(chosen, config_path=record["config_path"] and Path(record["config_path"]))
    keep_secrets_from_the_log(settings)
    return settings
