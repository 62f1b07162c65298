"""What the planner knows about a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from launcher.models.header import Scalar, Value, read_header


@dataclass(frozen=True)
class ModelLayout:
    path: Path
    metadata: Mapping[str, Value]

    @property
    def architecture(self) -> str:
        return str(self.metadata.get("general.architecture", ""))

    def number(self, key: str) -> float:
        """A value under the architecture's name; 0 if the file has none."""
        value = self.metadata.get(f"{self.architecture}.{key}")
        return value if isinstance(value, int | float) else 0

    @property
    def trained_context(self) -> int:
        return int(self.number("context_length"))

    @property
    def block_count(self) -> int:
        return int(self.number("block_count"))

    @property
    def expert_count(self) -> int:
        return int(self.number("expert_count"))

    def overridden(self, overrides: Mapping[str, Scalar]) -> "ModelLayout":
        return replace(self, metadata={**self.metadata, **overrides})


def read_layout(path: Path) -> ModelLayout:
    return ModelLayout(path, read_header(path).metadata)
