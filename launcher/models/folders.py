"""The folders that the user has added to the library, in library.json."""

import json
from collections.abc import Sequence
from pathlib import Path

from launcher import storage
from runtime.errors import UsageError

FORMAT_VERSION = 1


def added_folders() -> list[Path]:
    try:
        stored = json.loads(_path().read_bytes())
        if stored["format"] != FORMAT_VERSION or not isinstance(stored["folders"], list):
            raise ValueError
        return list(map(Path, stored["folders"]))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        raise UsageError(
            f"The list of folders in {_path()} is damaged, or from a later Pannier.",
            "Correct or delete that file.",
        ) from None


def keep_folders(folders: Sequence[Path]) -> None:
    stored = {"format": FORMAT_VERSION, "folders": [*dict.fromkeys(map(str, folders))]}
    storage.write_json(_path(), stored)


def _path() -> Path:
    return storage.home() / "library.json"
