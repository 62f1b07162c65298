"""A row of the library, for the terminal and the window."""

from collections.abc import Mapping
from typing import Any

from launcher.library.fit import fit_text
from launcher.library.records import PROJECTOR, TEXT
from launcher.texts import shortened
from launcher.units import size_text

MODEL_COLUMNS = ("Name", "Size", "Quantisation", "Fits", "Notes", "Store")
_KINDS = {TEXT: "", PROJECTOR: "projector", "adapter": "LoRA", "imatrix": "importance matrix"}


def model_cells(model: Mapping[str, Any]) -> list[str]:
    notes = (
        _KINDS.get(model["kind"], model["kind"]),
        (f"{model['parts']} parts" if model["parts"] > 1 else ""),
        ("sees images" if model["projector"] else ""),
    )
    return [
        shortened(model["name"], 70),
        size_text(model["size_bytes"]),
        model["quantisation"],
        fit_text(model["fit"], model["problem"]),
        ", ".join(filter(None, notes)),
        model["store"],
    ]
