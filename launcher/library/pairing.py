"""Finds each model's vision projector. A wrong one would load and see nonsense, so doubt is no."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from launcher.library.records import PROJECTOR, TEXT
from launcher.models.names import family_name

Entry = Mapping[str, Any]


def projectors_of(entries: Sequence[Entry]) -> dict[str, str]:
    """By the models' paths."""
    projectors: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry["kind"] == PROJECTOR:
            projectors[_folder(entry["path"])].append(entry)
    neighbours: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        # Large quantisations have a folder each, and the projector lies above them.
        places = (_folder(entry["path"]), _folder(_folder(entry["path"])))
        folder = next((place for place in places if place in projectors), None)
        if folder and entry["kind"] == TEXT and "signature" in entry:
            neighbours[folder].append(entry)
    pairs = {}
    for folder, models in neighbours.items():
        families = [family_name(model["name"]) for model in models]
        candidates = [(x, family_name(x["name"])) for x in projectors[folder]]
        for model, family in zip(models, families, strict=True):
            suited = (
                projector
                for projector, own in candidates
                if model["widths"][0] in projector["widths"]
                and (
                    (family.startswith(own) if own else len({*families}) == 1)
                    or projector["title"] == model["title"] != ""
                )
            )
            if best := min(suited, key=_preference, default=None):
                pairs[model["path"]] = best["path"]
    return pairs


def _folder(path: str) -> str:
    return os.path.dirname(path)  # noqa: PTH120


def _preference(projector: Entry) -> tuple[int, bool, int]:
    closeness = len(family_name(projector["name"]))
    return -closeness, projector["quantisation"] != "F16", projector["size_bytes"]
