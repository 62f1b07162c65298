"""Where a download goes, and so where it is found again with no network."""

import contextlib
import hashlib
import re
from pathlib import Path
from urllib.parse import urlsplit

from launcher import storage
from launcher.downloads.references import Link, Reference, Repository
from launcher.models.names import by_label, has_all_parts, is_gguf, labels_meant, whole_name
from launcher.models.stores import hub_cache
from launcher.settings.paths import file_name, without_credentials


def cache_folder_of(repository: Repository) -> Path:
    return hub_cache() / f"models--{repository.name.replace('/', '--')}"


def folder_of(link: Link, chosen: Path | None) -> Path:
    """Two sites may both have a model.gguf, so each link has a folder, unless one was chosen."""
    is_named = is_gguf(file_name(link.url))
    if chosen and is_named:
        return chosen
    # Beside a file's name, a query is a signature that changes. Otherwise it says which file.
    identity = whole_name(without_credentials(link.url)) if is_named else link.url
    host = re.sub(r"[^\w.-]", "_", urlsplit(link.url).hostname or "").strip(".")[:60]
    name = f"{host}-{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:8]}"
    return (chosen or storage.models_folder()) / name


def downloaded_copy(reference: Reference, chosen: Path | None) -> Path | None:
    with contextlib.suppress(OSError, ValueError):
        return next(filter(has_all_parts, _copies(reference, chosen)), None)
    return None


def _copies(reference: Reference, chosen: Path | None) -> list[Path]:
    if isinstance(reference, Link):
        folder = folder_of(reference, chosen)
        return [folder / file_name(reference.url)] if folder == chosen else _ggufs(folder)
    cache = cache_folder_of(reference)
    # Any revision will do for the main branch: a launch does not look for updates.
    folders = sorted(cache.glob("snapshots/*"), key=lambda x: -x.stat().st_mtime)
    if reference.revision != "main":
        pointer = cache / "refs" / reference.revision
        commit = pointer.read_text().strip() if pointer.exists() else reference.revision
        folders = [folder for folder in folders if folder.name == commit]
    if reference.file:
        flat = [chosen / file_name(reference.file)] if chosen else []
        return [*flat, *(folder / reference.file for folder in folders)]
    found = []
    for folder in [chosen / reference.name, *folders] if chosen else folders:
        names = (x.relative_to(folder).as_posix() for x in _ggufs(folder / reference.folder))
        models = by_label(names)
        labels = labels_meant(reference.label, models) if reference.label else [*models]
        if len(labels) == 1 or not reference.label:
            found += [folder / models[label][0] for label in labels]
    return sorted(found, key=lambda path: -path.lstat().st_mtime)


def _ggufs(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if is_gguf(path.name) and path.is_file())
