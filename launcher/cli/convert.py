"""`pannier convert`: makes a GGUF file of a checkpoint or of cut pieces, and prints its path."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from launcher import storage
from launcher.cli.console.progress import in_terminal
from launcher.cli.own_flags import positionals, split_own_flags
from launcher.converting.conversion import AUTOMATIC, TYPE_NAMES, conversion_of
from launcher.converting.files import folder_to_open
from launcher.downloads.references import Repository, parse_reference
from launcher.models.names import joined_name
from launcher.models.pieces import join_pieces
from launcher.new_files import check_new
from launcher.progress import Progress
from launcher.settings.paths import as_path
from launcher.units import size_text
from runtime.errors import UsageError
from runtime.long_paths import openable, resolved

_USAGE = "Run: pannier convert FOLDER|owner/repo [OUT.gguf] [--type q8_0]"


def run(arguments: Sequence[str]) -> int:
    report = in_terminal(work, arguments)
    print(json.dumps(report, indent=2) if "--json" in arguments else report["path"])
    return 0


def work(arguments: Sequence[str], progress: Progress) -> dict[str, Any]:
    own, rest = split_own_flags(arguments, [], ["--type", "--outtype", "--downloaddir"])
    if not 1 <= len(words := positionals(rest, "convert")) <= 2:
        raise UsageError("convert takes a checkpoint, and may take the file to write.", _USAGE)
    if (whole := joined_name(words[0])) and as_path(words[0]).is_file():
        return _joined(as_path(words[0]), as_path(whole), words[1:], progress)
    typed = own.get("--type", own.get("--outtype", AUTOMATIC))
    if (type_name := typed.lower()) not in TYPE_NAMES:
        raise UsageError(
            f"convert cannot write {typed}.",
            f"Choose from {', '.join(TYPE_NAMES)}. pannier quantize makes the other types from "
            "that.",
        )
    target = as_path(words[1]) if words[1:] else storage.models_folder()
    is_folder = not words[1:] or target.is_dir()
    if not is_folder:
        check_new(target)
    chosen = as_path(own["--downloaddir"]).absolute() if own.get("--downloaddir") else None
    folder, name = _checkpoint(words[0], chosen, progress)
    conversion = conversion_of(folder, name, type_name)
    if is_folder:
        target.mkdir(parents=True, exist_ok=True)
        file_name = f"{name}-{conversion.type_name.upper()}{conversion.suffix}"
        check_new(target := openable(target / file_name))
    progress.notices(conversion.notices())
    progress.say(f"It will take {size_text(conversion.size_bytes)}, in {conversion.type_name}.")
    conversion.write(target, progress)
    size_bytes = target.stat().st_size
    return {"path": str(target.absolute()), "type": conversion.type_name, "size_bytes": size_bytes}


def _joined(piece: Path, whole: Path, named: Sequence[str], progress: Progress) -> dict[str, Any]:
    target = as_path(named[0]) if named else whole
    target = target / whole.name if target.is_dir() else target
    pieces = join_pieces(piece, target, progress)
    progress.notices([f"The {len(pieces)} pieces in {piece.absolute().parent} can be deleted now."])
    return {"path": str(target.absolute()), "type": None, "size_bytes": target.stat().st_size}


def _checkpoint(typed: str, chosen: Path | None, progress: Progress) -> tuple[Path, str]:
    """Its folder and name."""
    if typed and (path := as_path(typed)).exists():
        if path.suffix.lower() == ".gguf":
            raise UsageError(
                f"{path.name} is a GGUF already.", "pannier quantize changes its type."
            )
        folder = folder_to_open(resolved(path if path.is_dir() else path.parent))
        is_cached = folder.parent.name == "snapshots"
        return folder, folder.parents[1].name.rpartition("--")[2] if is_cached else folder.name
    if not isinstance(repository := parse_reference(typed), Repository):
        raise UsageError(f"{typed} is neither a folder nor a Hugging Face repository.", _USAGE)
    from launcher.downloads.checkpoints import fetch_checkpoint

    return fetch_checkpoint(repository, chosen, progress), repository.name.partition("/")[2]
