"""What a server tells its clients of a model's file."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from launcher.models.checks import kind_of
from launcher.models.encoders import role_of
from launcher.models.facts import facts_of, parameters_text
from launcher.models.reading import read_layout
from runtime.errors import PannierError
from runtime.roles import Role
from runtime.serving.config import ModelFacts

_KEPT_FILES = 4096


def file_facts(path: Path) -> ModelFacts:
    try:
        status = path.stat()
        return _read(path, status.st_size, status.st_mtime)
    except (OSError, PannierError):
        # The file may go while the loaded model runs on.
        return ModelFacts()


def as_model_facts(
    facts: Mapping[str, Any], size_bytes: int, modified_at: float, role: Role | None
) -> ModelFacts:
    parameters = parameters_text(facts["parameters"]).replace(" ", "")
    return ModelFacts(
        size_bytes, facts["architecture"], parameters, facts["quantisation"], modified_at, role
    )


@lru_cache(_KEPT_FILES)
def _read(path: Path, _size_bytes: int, modified_at: float) -> ModelFacts:
    model = read_layout(path)
    size_bytes = sum(part.stat().st_size for part in model.parts)
    role = None if kind_of(model) else role_of(model)
    return as_model_facts(facts_of(model), size_bytes, modified_at, role)
