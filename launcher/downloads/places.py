"""Where a download goes, and so where it is found again with no network."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from launcher import storage
from launcher.downloads.references import Link, Reference, Repository
from launcher.models.names import by_label, has_all_parts, is_gguf, speech_files, whole_name
from launcher.models.stores import hub_cache
from launcher.settings.options.companions import PROJECTOR
from launcher.settings.paths import file_name, without_credentials
from runtime.long_paths import extended, openable


def cache_folder_of(repository: Repository) -> Path:
    return extended(hub_cache() / f"models--{repository.name.replace('/', '--')}")


def folder_of(link: Link, chosen: Path | None) -> Path:
    """Two sites may both have a model.gguf, so each link has a folder, unless one was chosen."""
    is_named = is_gguf(name := file_name(link.url)) or speech_files(name)
    if chosen and is_named:
        return chosen
    # Beside a file's name, a query is a signature that changes. Otherwise it says which file.
    identity = whole_name(without_credentials(link.url)) if is_named else link.url
    host = re.sub(r"[^\w.-]", "_", urlsplit(link.url).hostname or "").strip(".")[:60]
    name = f"{host}-{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:8]}"
    return (chosen or storage.models_folder()) / name


def downloaded_copy(reference: Reference, chosen: Path | None, role: str) -> Path | None:
    """`role` is the flag that names it, since a repository means another file for each."""
    with contextlib.suppress(OSError, ValueError):
        return next(filter(has_all_parts, map(openable, _copies(reference, chosen, role))), None)
    return None


def note_choice(repository: Repository, chosen: Path | None, role: str, path: Path) -> None:
    """Which file was meant can otherwise be told only from all of a repository's."""
    with contextlib.suppress(OSError):
        storage.write_json(_note_path(repository, chosen, role), str(path))


def note_download(path: Path) -> None:
    """The hub's cache is shared, and only what Pannier has put there is Pannier's to delete."""
    with contextlib.suppress(OSError):
        storage.write_json(storage.path_for("pulled", ["file", str(path)]), str(path))


def was_pulled(path: Path) -> bool:
    for note in (storage.home() / "pulled").glob("*.json"):
        with contextlib.suppress(OSError, ValueError, TypeError):
            if Path(json.loads(note.read_bytes())) == path:
                return True
    return False


def namesake_is_the_file(reference: Reference, path: Path) -> bool | None:
    """What a comparison with the server has shown of a file of the same name, if one was made."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        return json.loads(_namesake_note(reference, path).read_bytes()) is True
    return None


def note_namesake(reference: Reference, path: Path, is_the_file: bool) -> None:
    with contextlib.suppress(OSError):
        storage.write_json(_namesake_note(reference, path), is_the_file)


def _namesake_note(reference: Reference, path: Path) -> Path:
    facts = path.stat()
    return storage.path_for(
        "namesakes", [str(reference), str(path), facts.st_size, facts.st_mtime_ns]
    )


def _note_path(repository: Repository, chosen: Path | None, role: str) -> Path:
    return storage.path_for("pulled", [repr(repository).lower(), str(chosen), role])


def _copies(reference: Reference, chosen: Path | None, role: str) -> Iterator[Path]:
    if isinstance(reference, Link):
        folder, name = folder_of(reference, chosen), file_name(reference.url)
        yield from [folder / name] if folder == chosen or speech_files(name) else _ggufs(folder)
        return
    with contextlib.suppress(OSError, ValueError, TypeError):
        yield Path(json.loads(_note_path(reference, chosen, role).read_bytes()))
    snapshots = _snapshots(reference)
    if reference.file:
        yield from [chosen / file_name(reference.file)] if chosen else []
        yield from (folder / reference.file for folder in snapshots)
        return
    # What other programs have fetched counts where there is no doubt.
    for folder in [extended(chosen / reference.name), *snapshots] if chosen else snapshots:
        names = (x.relative_to(folder).as_posix() for x in _ggufs(folder / reference.folder))
        files = by_label(names, projectors=role == PROJECTOR.key)
        meant = [x for x in files if reference.label.lower() in ("", x.lower())]
        if len(meant) == 1:
            yield folder / files[meant[0]][0]


def _snapshots(repository: Repository) -> list[Path]:
    """Any revision will do for the main branch: a launch does not look for updates."""
    cache = cache_folder_of(repository)
    folders = sorted(cache.glob("snapshots/*"), key=lambda x: -x.stat().st_mtime)
    if repository.revision == "main":
        return folders
    pointer = cache / "refs" / repository.revision
    commit = pointer.read_text().strip() if pointer.exists() else repository.revision
    return [folder for folder in folders if folder.name == commit]


def _ggufs(folder: Path) -> list[Path]:
    return sorted(
        path for path in extended(folder).rglob("*") if is_gguf(path.name) and path.is_file()
    )
