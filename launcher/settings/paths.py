"""Finds the files that settings name."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from runtime.errors import UsageError
from runtime.long_paths import openable

_REPOSITORY = re.compile(
    r"((hf|huggingface)\.co/)?(?P<owner>\w[\w.-]*)/\w[\w.-]*(?P<label>:[\w./-]+)?", re.ASCII
)
_FILE_SUFFIXES = (".gguf", ".ggml", ".bin", ".safetensors", ".json", ".kcpps", ".kcppt")


class MissingFile(UsageError):
    pass


@dataclass(frozen=True)
class SearchPath:
    """Where to look for a file, beside the working folder."""

    config_folder: Path | None = None
    # As typed.
    download_folder: str = ""
    # The config named that folder, so a relative one starts from the config.
    downloads_beside_config: bool = False
    ignore_missing: bool = False


def is_url(typed: str) -> bool:
    return typed.lower().startswith(("http://", "https://"))


def names_repository(typed: str, may_be_path: bool = True) -> bool:
    """As owner/repo or owner/repo:QUANT. A mistyped path must not be sent to the hub."""
    if not (match := _REPOSITORY.fullmatch(typed)):
        return False
    if match["label"] or not may_be_path:
        return bool(match["label"]) or not typed.lower().endswith(_FILE_SUFFIXES)
    return not (typed.lower().endswith(_FILE_SUFFIXES) or Path(match["owner"]).is_dir())


def is_reference(typed: str) -> bool:
    """Whether a launch might download it. `downloads.references` says what exactly."""
    typed = typed.strip().strip('"')
    on_the_hub = typed.startswith(("hf://", "hf.co/", "huggingface.co/"))
    return is_url(typed) or on_the_hub or names_repository(typed)


def download_folder(search: SearchPath) -> Path | None:
    if not (typed := search.download_folder):
        return None
    if os.name != "nt" and PureWindowsPath(typed).drive:
        # It is another machine's.
        return None
    start = (search.config_folder if search.downloads_beside_config else None) or Path()
    return (start / as_path(typed)).absolute()


def without_credentials(url: str) -> str:
    """A token may stand before the host, or in the query."""
    return re.sub(r"//[^/]*@", "//", url.partition("?")[0], count=1)


def file_name(typed: str) -> str:
    """The last part of a URL, or of a path from any system."""
    return PureWindowsPath(unquote(re.split("[?#]", typed)[0]) if is_url(typed) else typed).name


def find_setting(search: SearchPath, typed: str, what: str) -> Path:
    """`what` is the option's flag, without its dashes."""
    folders = [Path(), *([search.config_folder] if search.config_folder else [])]
    if is_url(typed) and search.download_folder:
        downloads = as_path(search.download_folder)
        folders = [*(folder / downloads for folder in folders), *folders]
    return find_file(typed, what, folders)


def find_optional(
    search: SearchPath, typed: str, what: str, notify: Callable[[list[str]], None]
) -> Path | None:
    try:
        return find_setting(search, typed, what) if typed else None
    except MissingFile as missing:
        if not search.ignore_missing:
            raise MissingFile(missing.cause, missing.remedy, (f"--{what}", "")) from None
        notify([f"{missing.cause} It is skipped."])
        return None


def find_file(typed: str, what: str, folders: Sequence[Path], regular: bool = True) -> Path:
    # KoboldCpp keeps a download under the URL's file name, so its users already have the file.
    spellings = [file_name(typed)] if is_url(typed) else [typed, _tidied(typed)]
    places = list(
        dict.fromkeys(
            openable((folder / as_path(spelling)).absolute())
            for folder in folders
            for spelling in spellings
        )
    )
    # os.path, because pathlib raises for a name that is too long.
    for place in places:
        if os.path.isfile(place) or (not regular and os.path.exists(place)):  # noqa: PTH110, PTH113
            return place
    if folder := next(filter(os.path.isdir, places), None):
        raise MissingFile(f"The {what} path {typed} is a folder: {folder}.", "Name a file in it.")
    looked = ", ".join(map(str, places))
    if is_url(typed):
        link = without_credentials(typed).replace("/blob/", "/resolve/")
        raise MissingFile(
            f"The {what} setting is a URL, and only models and configs are downloaded. "
            f"Looked for a copy at: {looked}.",
            f"Download {link} to there, or name a local file with --{what}.",
        )
    foreign = os.name != "nt" and PureWindowsPath(_tidied(typed)).drive
    raise MissingFile(
        f"The {what} file {typed} was not found.{'' if foreign else f' Looked for: {looked}.'}",
        f"{'That is a Windows path. ' if foreign else ''}"
        f"Correct the path, or name another file with --{what}.",
    )


def _tidied(typed: str) -> str:
    """Without what pasting adds, and with separators that every system knows."""
    return typed.strip().strip('"').replace("\\", "/")


def as_path(typed: str) -> Path:
    # os.path, because pathlib raises for an unknown user.
    return openable(Path(os.path.expanduser(typed)))  # noqa: PTH111
