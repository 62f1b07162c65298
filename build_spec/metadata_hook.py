"""Gives hatchling the package's dependencies: the pinned engine, and pyproject.toml's libraries."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class Dependencies(MetadataHookInterface):  # type: ignore[misc]
    def update(self, metadata: dict[str, Any]) -> None:
        # The project is not on the path of an isolated build.
        pin = runpy.run_path(str(Path(self.root, "runtime", "engine_pin.py")))
        # Exact: runtime/native mirrors this release's C structures.
        engine = f"llama-cpp-python=={pin['VERSION']}"
        metadata["dependencies"] = [engine, *self.config["libraries"]]
