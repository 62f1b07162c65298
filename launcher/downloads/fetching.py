"""Brings the files of one model here, unless they are here already."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from launcher import storage
from launcher.downloads.failures import explained
from launcher.downloads.hub import Listing, list_repository
from launcher.downloads.links import model_behind, probe
from launcher.downloads.places import folder_of, namesake_is_the_file, note_download, note_namesake
from launcher.downloads.references import Link, Reference
from launcher.downloads.remote import Remote, first_bytes, read_range, requested
from launcher.downloads.transfer import download, is_the_file, missing_bytes, waiting_for
from launcher.models.names import is_gguf
from launcher.models.stores import files_named
from launcher.new_files import check_room, locked
from launcher.progress import Progress
from launcher.settings.config_file import MAX_FILE_BYTES
from launcher.settings.paths import file_name
from runtime.errors import EngineError, UsageError
from runtime.files import replacing
from runtime.long_paths import openable, resolved

_COMPARED_BYTES = 1 << 16
_MAKE_ROOM = "Make room, or choose a folder on another drive with --downloaddir."


def fetch_link(link: Link, chosen: Path | None, progress: Progress) -> Path:
    if link.url.lower().startswith("http:"):
        progress.notices(
            [f"{link} is not https, so the file could be tampered with as it downloads."]
        )
    try:
        with explained(link):
            remotes, folder = model_behind(link), folder_of(link, chosen)
            targets = [(x, openable(folder / x.name)) for x in remotes]
            is_new = not targets[0][1].exists()
            path = _fetch_to(targets, progress, {})
            if is_new:
                note_namesake(link, path, is_the_file=True)
            elif namesake_is_the_file(link, path) is not True and not is_alike(link, path):
                raise _differs(path)
            return path
    except EngineError as error:
        # It is the download that has failed, and no load.
        raise UsageError(error.cause, error.remedy) from None


def fetch_from_hub(
    listing: Listing, remotes: Sequence[Remote], chosen: Path | None, progress: Progress
) -> Path:
    """The first one's path."""
    repository = listing.repository
    if any(remote.pieces for remote in remotes):
        # The hub's cache holds only files that the hub has.
        chosen = chosen or storage.models_folder()
    with explained(repository):
        if not chosen:
            return _fetch_to_cache(listing, remotes, progress)
        # KoboldCpp's users expect a linked file under its bare name.
        names = (
            file_name(x.name) if repository.file else f"{repository.name}/{x.name}" for x in remotes
        )
        targets = [(x, openable(chosen / name)) for x, name in zip(remotes, names, strict=True)]
        cached = {
            x.name: listing.cached_path(x) for x in remotes if listing.cached_path(x).exists()
        }
        path = _fetch_to(targets, progress, cached)
        note_namesake(repository, path, is_the_file=True)
        return path


def _fetch_to_cache(listing: Listing, remotes: Sequence[Remote], progress: Progress) -> Path:
    targets = [(x, listing.blob_path(x)) for x in remotes if not listing.cached_path(x).exists()]
    copies = {x.name: _copy_elsewhere(x, progress) for x, blob in targets if not blob.exists()}
    for remote, blob in targets:
        if copy := copies.get(remote.name):
            progress.say(f"{remote.name} is here already, in {copy.parent}")
            # A hard link, so that either store may delete its own. Across drives it is copied.
            with contextlib.suppress(OSError):
                blob.parent.mkdir(parents=True, exist_ok=True)
                blob.hardlink_to(resolved(copy))
    check_room(listing.cached_path(remotes[0]).parent, _missing(targets), _MAKE_ROOM)
    for remote, blob in targets:
        blob.parent.mkdir(parents=True, exist_ok=True)
        # Naming may move the blob, and a download that had waited for it would then begin anew.
        with locked(blob.with_suffix(".naming"), waiting_for(remote, progress)):
            if not listing.cached_path(remote).exists():
                download(remote, blob, progress, copies.get(remote.name))
                listing.name_blob(remote)
                note_download(listing.cached_path(remote))
    return listing.cached_path(remotes[0])


def _fetch_to(
    targets: Sequence[tuple[Remote, Path]], progress: Progress, cached: Mapping[str, Path]
) -> Path:
    for remote, target in targets:
        if target.exists() and not is_the_file(remote, target, progress):
            raise _differs(target)
    check_room(targets[0][1].parent, _missing(targets), _MAKE_ROOM)
    for remote, target in targets:
        download(remote, target, progress, cached.get(remote.name))
    return targets[0][1]


def fetch_config(reference: Reference, typed: str) -> Path:
    """Anew each time, since it is small, and its author may have changed it."""
    with explained(reference):
        if isinstance(reference, Link):
            remote = probe(reference.url, PurePosixPath(file_name(typed)).suffix.lower())[0]
        else:
            (remote,) = list_repository(reference).named([reference.file])
        # One byte more, so that the reader of configs refuses it.
        data = read_range(remote, 0, MAX_FILE_BYTES + 1)
        path = openable(folder_of(Link(typed), None) / file_name(remote.name))
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, private=True) as draft:
            draft.write_bytes(data)
        return path


def is_alike(reference: Reference, path: Path) -> bool:
    """By its size and both ends. A fine-tune has its base's size, and a digest takes minutes."""
    with explained(reference):
        if isinstance(reference, Link):
            remote = probe(reference.url, ".gguf")[0]
        else:
            (remote,) = list_repository(reference).named([reference.file])
        if remote.size_bytes not in (0, size := path.stat().st_size):
            return False
        last_start = max(size - _COMPARED_BYTES, 0) if remote.size_bytes else 0
        with path.open("rb") as file:
            for start in sorted({0, last_start}):
                file.seek(start)
                end = min(start + _COMPARED_BYTES, size)
                with requested(remote, start, end) as (response, offset):
                    # A server that knows no ranges would send the whole file for its end.
                    if offset == start and first_bytes(response, end - start) != file.read(
                        end - start
                    ):
                        return False
        return True


def _differs(target: Path) -> UsageError:
    return UsageError(
        f"{target} is already there, and differs from the file on the server.",
        "Move or delete it, or choose another folder with --downloaddir.",
    )


def _missing(targets: Sequence[tuple[Remote, Path]]) -> int:
    return sum(missing_bytes(*each) for each in targets)


def _copy_elsewhere(remote: Remote, progress: Progress) -> Path | None:
    alike = files_named(file_name(remote.name)) if is_gguf(remote.name) else ()
    return next((path for path in alike if is_the_file(remote, path, progress)), None)
