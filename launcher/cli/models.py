"""`pannier models`: the GGUF files on this machine, wherever they are."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from launcher.cli.console.progress import in_terminal
from launcher.cli.console.terminal import say
from launcher.cli.own_flags import positionals, split_own_flags
from launcher.library.deleting import Deletion, delete, deletion_of
from launcher.library.listing import list_models
from launcher.library.model_view import MODEL_COLUMNS, model_cells
from launcher.models.folders import added_folders, keep_folders
from launcher.models.stores import FOLDER, Store, known_stores, opened_store
from launcher.probing.simulated_machine import simulated_machine
from launcher.progress import Progress
from launcher.settings.paths import as_path
from launcher.texts import printable, table
from launcher.units import size_text
from runtime.errors import UsageError


def run(arguments: Sequence[str]) -> int:
    report = in_terminal(work, arguments)
    if "--json" in arguments:
        print(json.dumps(report, indent=2))
    elif "files" in report:
        print("\n".join(map(printable, report["files"])))
        done = "Deleted" if report["deleted"] else "Not deleted:"
        say(f"{done} {report['name']}, {size_text(report['size_bytes'])}.")
    elif report["models"]:
        print("\n".join(map(printable, _lines(report["models"]))))
    else:
        say(f"No models were found in: {', '.join(report['searched'])}.")
        say("pannier models --add FOLDER adds a folder, and pannier pull recommended gets a model.")
    return 0


def work(arguments: Sequence[str], progress: Progress) -> dict[str, Any]:
    own, rest = split_own_flags(
        arguments,
        ["--refresh", "--yes", "--dry-run"],
        ["--add", "--remove", "--delete", "--gpus", "--ram", "--downloaddir"],
    )
    if "--delete" not in own and (stray := {"--yes", "--dry-run"} & own.keys()):
        raise UsageError(f"{min(stray)} goes with --delete.", "See pannier models --help.")
    simulated = simulated_machine(own.get("--gpus"), own.get("--ram"))
    only = [Store(FOLDER, _folder(word)) for word in positionals(rest, "models")]
    if "--add" in own:
        keep_folders([*added_folders(), _folder(own["--add"])])
    if "--remove" in own:
        _remove(as_path(own["--remove"]).resolve())
    downloads = [as_path(own["--downloaddir"]).absolute()] if own.get("--downloaddir") else []
    searched = only or known_stores([*filter(Path.is_dir, downloads)])
    stores = only or [*searched, opened_store()]
    progress.notices(
        f"The folder {x.folder} is not there. pannier models --remove forgets it."
        for x in stores
        if x.kind == FOLDER and not x.folder.is_dir()
    )
    models = list_models(stores, simulated, "--refresh" in own, progress)
    if "--delete" in own:
        return _delete(deletion_of(own["--delete"], models), own, progress)
    return {
        "models": models,
        "folders": [] if only else list(map(str, added_folders())),
        "searched": [str(x.folder) for x in searched],
    }


def _delete(deletion: Deletion, own: Mapping[str, str], progress: Progress) -> dict[str, Any]:
    if agreed := "--dry-run" not in own and ("--yes" in own or _agrees(deletion, progress)):
        delete(deletion)
    return {
        "name": deletion.name,
        "files": list(map(str, deletion.paths)),
        "size_bytes": deletion.size_bytes,
        "deleted": agreed,
    }


def _agrees(deletion: Deletion, progress: Progress) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UsageError(
            f"Deleting {deletion.name} cannot be undone, and there is no terminal to ask in.",
            "Add --yes to delete these files.",
            details=list(map(str, deletion.paths)),
        )
    for path in deletion.paths:
        progress.say(f"  {path}")
    progress.say(f"Delete this for good, and free {size_text(deletion.size_bytes)}? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _folder(typed: str) -> Path:
    if not (typed and (folder := as_path(typed)).is_dir()):
        raise UsageError(f"{typed} is not a folder.", "Name one that holds GGUF files.")
    return folder.resolve()


def _remove(folder: Path) -> None:
    if folder not in (folders := added_folders()):
        added = ", ".join(map(str, folders)) or "none"
        raise UsageError(f"{folder} has not been added.", f"The added folders are: {added}.")
    keep_folders([each for each in folders if each != folder])


def _lines(models: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    yield from table([[*MODEL_COLUMNS, "Path"], *([*model_cells(x), x["path"]] for x in models)])
    if problems := [x for x in models if x["problem"]]:
        yield ""
        for model in problems:
            words = model["search_words"]
            remedy = f" For a standard GGUF, run: pannier search {words}" if words else ""
            yield f"{model['name']}: {model['problem']}{remedy}"
