"""KoboldCpp keeps a download under its bare name, which another file may have too."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from launcher.downloads.places import downloaded_copy, namesake_is_the_file, note_namesake
from launcher.downloads.references import Reference, Repository, parse_reference
from launcher.launching.model_files import find_gguf, named_models
from launcher.progress import Progress
from launcher.settings.paths import download_folder, is_url
from launcher.settings.values import Settings
from runtime.errors import PannierError
from runtime.long_paths import openable


def unchecked_namesakes(settings: Settings) -> list[tuple[Reference, Path]]:
    """The files that stand for a link by their names alone."""
    return [x for x in _namesakes(settings) if namesake_is_the_file(*x) is None]


def check_namesakes(settings: Settings, progress: Progress) -> None:
    """Asks the server, once for each file. One that differs is passed over from then on."""
    for reference, path in unchecked_namesakes(settings):
        from launcher.downloads.fetching import is_alike

        try:
            note_namesake(reference, path, is_same := is_alike(reference, path))
        except PannierError as error:
            progress.notices(
                [f"{error.cause} {path} is used instead, because it has the same name."]
            )
            continue
        if not is_same:
            progress.notices([f"{path} has the name of {reference}, but is another file."])


def _namesakes(settings: Settings) -> Iterator[tuple[Reference, Path]]:
    folder = download_folder(settings.search_path)
    for what, typed in named_models(settings).items():
        with contextlib.suppress(PannierError):
            reference = parse_reference(typed) if is_url(typed) else None
            if not reference or (isinstance(reference, Repository) and not reference.file):
                continue
            path = find_gguf(settings, typed, what)
            if openable(path.parent) == folder or path != downloaded_copy(reference, folder, what):
                yield reference, path
