"""`pannier quantize`: writes a model again in other types."""

import json
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from launcher.cli import files
from launcher.cli.console.progress import in_terminal
from launcher.cli.own_flags import split_own_flags
from launcher.launching.options import load_options
from launcher.launching.requests import text_request
from launcher.models.reading import read_layout
from launcher.probing.simulated_machine import simulated_machine
from launcher.progress import Progress
from launcher.quantising.job import Request, quantise
from launcher.quantising.report import preview_text, quality_text
from launcher.quantising.types import FILE_TYPES, mix_named
from launcher.settings.command_line import parse_command_line
from launcher.settings.options.text import MODEL
from launcher.settings.paths import as_path
from runtime.errors import UsageError

_USAGE = "Run: pannier quantize IN OUT Q4_K_M, or pannier quantize IN OUT --fit. Flags come last."
_FILES = ("--tensor-type-file", "--imatrix", "--calibration", "--text")
_LEAST_TOKENS, _MOST_TOKENS = 64, 1_000_000


def run(arguments: Sequence[str]) -> int:
    report = in_terminal(work, arguments)
    if "--json" in arguments:
        print(json.dumps(report, indent=2))
        return 0
    if report["quality"]:
        print(quality_text(report["quality"]))
    print(report["path"] or preview_text(report))
    return 0


def work(arguments: Sequence[str], progress: Progress) -> dict[str, Any]:
    own, rest = split_own_flags(arguments, ["--fit", "--dry-run"], [*_FILES, "--gpus", "--tokens"])
    words = [*takewhile(lambda word: not word.startswith("-"), rest)]
    fits = "--fit" in own
    if fits and (kind := next((x for x in words[1:] if x.upper() in FILE_TYPES), None)):
        raise UsageError(f"--fit chooses the types itself, so leave out {kind}.", _USAGE)
    is_whole = len(words) == 3 - fits and all(words)
    if not is_whole or MODEL.key in (flags := parse_command_line(rest[len(words) :])):
        raise UsageError("quantize takes a model, the file to write, and a type.", _USAGE)
    if "--gpus" in own and not fits:
        raise UsageError("--gpus has an effect only with --fit.", _USAGE)
    if "--imatrix" in own and "--calibration" in own:
        raise UsageError(
            "--calibration and --imatrix cannot go together.", "Give only one of them."
        )
    mix = "" if fits else mix_named(words[2])
    settings = files.settings_for({**flags, MODEL.key: words[0]})
    recipe, importance, calibration, text = (_path(own, flag) for flag in _FILES)
    request = Request(
        most_tokens=_tokens(own.get("--tokens", str(Request.most_tokens))),
        machine=simulated_machine(own.get("--gpus"), None),
        model=read_layout(files.model_path(settings, progress)),
        target=None if "--dry-run" in own else as_path(words[1]),
        mix=mix,
        options=load_options(settings),
        request_for=lambda model: text_request(settings, model, progress.notices),
        recipe=recipe,
        importance=importance,
        calibration=calibration,
        text=text,
    )
    return quantise(request, progress)


def _path(own: Mapping[str, str], flag: str) -> Path | None:
    return as_path(own[flag]) if flag in own else None


def _tokens(typed: str) -> int:
    if not (typed.isdecimal() and len(typed) < 9 and _LEAST_TOKENS <= int(typed) <= _MOST_TOKENS):
        remedy = f"Give it a whole number from {_LEAST_TOKENS} to {_MOST_TOKENS}."
        raise UsageError(f"--tokens cannot be {typed}.", remedy)
    return int(typed)
