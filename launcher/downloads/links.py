"""Finds out what is behind a link that is not the hub's."""

import re
from email.message import Message
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit, urlunsplit

from launcher.downloads.references import Link
from launcher.downloads.remote import Remote, first_bytes, requested
from launcher.models.file_signatures import WHISPER_START, explain_not_gguf
from launcher.models.names import is_gguf, part_names, speech_files
from launcher.settings.paths import file_name

_SIGNATURE_BYTES = 512
_MOST_NAME_CHARACTERS = 120


def model_behind(link: Link) -> list[Remote]:
    """All its parts."""
    url = urlsplit(link.url)
    if paths := speech_files(url.path):
        return [_speech_file(urlunsplit(url._replace(path=path))) for path in paths]
    remotes = []
    for path in part_names(url.path):
        remote, start = probe(urlunsplit(url._replace(path=path)), ".gguf")
        if not start.startswith(b"GGUF"):
            raise explain_not_gguf(Path(remote.name), start)
        remotes.append(remote)
    return remotes


def _speech_file(url: str) -> Remote:
    remote, start = probe(url, suffix := Path(file_name(url)).suffix.lower())
    if suffix == ".bin" and not WHISPER_START.match(start):
        raise explain_not_gguf(Path(remote.name), start)
    return remote


def probe(url: str, suffix: str) -> tuple[Remote, bytes]:
    """With its first bytes. By GET, since signed links often refuse HEAD."""
    with requested(Remote(url, "", 0), 0, _SIGNATURE_BYTES) as (response, _):
        start, headers = first_bytes(response, _SIGNATURE_BYTES), response.headers
    is_part = response.status_code == 206
    size = headers.get("Content-Range" if is_part else "Content-Length", "").rpartition("/")[2]
    name = file_name(url)
    if suffix == ".gguf" and not is_gguf(name):
        disposition = Message()
        disposition["Content-Disposition"] = headers.get("Content-Disposition", "")
        name = disposition.get_filename() or file_name(str(response.url))
    tag = headers.get("ETag", "")
    # A weak tag does not promise the same bytes.
    validator = tag if tag.startswith('"') else headers.get("Last-Modified", "")
    size_bytes = int(size) if size.isdecimal() else 0
    return Remote(url, safe_name(name, suffix), size_bytes, validator=validator), start


def safe_name(name: str, suffix: str) -> str:
    """The suffix keeps a server from planting anything that the system would run."""
    name = re.sub(r'[<>:"|?*\x00-\x1f]', "_", PureWindowsPath(name).name).strip(". ")
    stem = name[: -len(suffix)] if name.lower().endswith(suffix) else name
    stem = stem[-_MOST_NAME_CHARACTERS:] or "model"
    return ("_" if PureWindowsPath(stem).is_reserved() else "") + stem + suffix
