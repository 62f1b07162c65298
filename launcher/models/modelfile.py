"""The SYSTEM and PARAMETER lines that Ollama stores beside a model."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from launcher.models.stores import Found
from runtime.errors import UsageError

_MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Modelfile:
    system: str = ""
    # By the names that a request's options have.
    parameters: dict[str, object] = field(default_factory=dict)


def read_modelfile(found: Found) -> Modelfile:
    try:
        parameters = json.loads(_text(found.parameters) or "{}")
        if not isinstance(parameters, dict):
            raise ValueError("its parameters are not a JSON object")
        return Modelfile(_text(found.system), parameters)
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(
            f"The Modelfile of {found.name} cannot be read: {error}.",
            "Pull or create it again with Ollama.",
        ) from None


def _text(path: str) -> str:
    if not path:
        return ""
    if Path(path).stat().st_size > _MOST_BYTES:
        raise ValueError(f"a part of it is larger than {_MOST_BYTES >> 20} MiB")
    return Path(path).read_text(encoding="utf-8")
