r"""Windows refuses a path of 260 characters or more, unless it has the extended form, \\?\C:\...

On other systems there is only the plain form.
"""

import ntpath
import os
import sys
from pathlib import Path
from typing import TypeVar

AnyPath = TypeVar("AnyPath", str, Path)

MAX_PATH = 260
_EXTENDED, _EXTENDED_SHARE = "\\\\?\\", "\\\\?\\UNC\\"
# A folder's limit is 12 lower, and a draft's name is up to 17 longer than its file's.
_LONGEST_PLAIN = MAX_PATH - 20
_HAS_LIMIT = sys.platform == "win32"


def openable(path: AnyPath) -> AnyPath:
    """The plain form, which people know, unless it is too long."""
    if not _HAS_LIMIT:
        return path
    if windows_length(ntpath.abspath(short := plain(path))) > _LONGEST_PLAIN:
        return extended(path)
    return short


def extended(path: AnyPath) -> AnyPath:
    """For a folder, so that whatever is joined to it can be opened."""
    if not _HAS_LIMIT or str(path).startswith(_EXTENDED):
        return path
    # In this form, Windows no longer resolves dots and slashes.
    whole = ntpath.abspath(path)
    if whole.startswith("\\\\.\\"):
        return path
    is_share = whole.startswith("\\\\")
    return type(path)(_EXTENDED_SHARE + whole[2:] if is_share else _EXTENDED + whole)


def plain(path: AnyPath) -> AnyPath:
    if not _HAS_LIMIT:
        return path
    if (text := str(path)).startswith(_EXTENDED_SHARE):
        return type(path)("\\\\" + text.removeprefix(_EXTENDED_SHARE))
    # A volume with no drive letter has no plain form.
    has_letter = text.startswith(_EXTENDED) and text[len(_EXTENDED) + 1 :].startswith(":")
    return type(path)(text.removeprefix(_EXTENDED)) if has_letter else path


def resolved(path: AnyPath) -> AnyPath:
    """Without links, where the system can tell. Some drives cannot, nor Wine for a long path."""
    try:
        return openable(type(path)(os.path.realpath(path)))
    except OSError:
        return openable(type(path)(Path(path).absolute()))


def windows_length(path: str | Path) -> int:
    return len(str(path).encode("utf-16-le", "surrogatepass")) // 2
