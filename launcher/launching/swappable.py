"""The files that a running server may load: those of one folder, or the user's library.

A name counts only if the listing holds it, so none can lead anywhere else.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from launcher.launching.file_facts import as_model_facts
from launcher.models.stores import known_stores
from runtime.long_paths import openable
from runtime.roles import ROLES
from runtime.serving.config import ModelFacts, model_name

CONFIG_SUFFIXES = (".kcpps", ".kcppt")
SUFFIXES = (*CONFIG_SUFFIXES, ".gguf")
# Neither can be run.
_PROJECTOR_OR_LATER_PART = re.compile(r"mmproj.*\.gguf|-(?!00001)\d{5}-of-\d{5}\.gguf", re.I)


@dataclass(frozen=True)
class Swappable:
    path: Path
    # Beside its listed name, in lower case.
    other_names: tuple[str, ...]
    # The library knows these, and replies give its name for a model.
    facts: ModelFacts | None = None
    projector: str | None = None

    @property
    def is_config(self) -> bool:
        return self.path.name.lower().endswith(CONFIG_SUFFIXES)


def in_folder(folder: Path, apart_from: Collection[Path | None]) -> Mapping[str, Swappable]:
    def other_names(path: Path) -> tuple[str, ...]:
        return tuple(map(str.lower, (path.with_suffix("").as_posix(), path.stem, model_name(path))))

    names = (name for name in _runnable(folder, depth=1) if folder / name not in apart_from)
    return {
        name: Swappable(openable(folder / name), other_names(Path(name)))
        for name in sorted(names, key=str.lower)
    }


def in_library(more_folders: Collection[Path]) -> Mapping[str, Swappable]:
    # Most servers never need it.
    from launcher.library.listing import runnable_models

    roles, found = {role.name: role for role in ROLES}, dict[str, Swappable]()
    for entry in runnable_models(known_stores([*more_folders])):
        path, name = Path(entry["path"]), entry["name"]
        name = f"{path.parent.name}/{name}" if name in found else name
        modified_at = entry["stamp"][1] / 1e9
        facts = as_model_facts(entry, entry["size_bytes"], modified_at, roles[entry["role"]])
        short = name.lower().removesuffix(":latest")
        facts = replace(facts, has_projector=bool(entry["projector"]))
        found.setdefault(name, Swappable(path, (short, f"{short}.gguf"), facts, entry["projector"]))
    return found


def _runnable(folder: Path, depth: int) -> Iterator[str]:
    _, folders, names = next(os.walk(folder), ("", [], []))
    for name in names:
        if name.lower().endswith(SUFFIXES) and not _PROJECTOR_OR_LATER_PART.search(name):
            yield name
    for inner in folders if depth else ():
        yield from (f"{inner}/{name}" for name in _runnable(folder / inner, depth - 1))
