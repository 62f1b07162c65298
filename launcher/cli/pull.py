"""`pannier pull`: downloads a model, and prints its path."""

import json
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from launcher.cli import files
from launcher.cli.console.progress import in_terminal
from launcher.cli.own_flags import split_own_flags
from launcher.downloads.references import parse_reference
from launcher.hardware.bandwidth import with_bandwidth
from launcher.launching.fetching import fetch_companions, fetch_model, puller_for
from launcher.launching.model_files import find_model
from launcher.launching.namesakes import check_namesakes
from launcher.launching.options import engine_options
from launcher.library.catalogue import Choice, best_for, catalogue
from launcher.library.offer_view import offer_lines
from launcher.library.pulling import Pulled
from launcher.models.recommended_speech import RECOMMENDED, SPEECH_CHOICES, SpeechChoice
from launcher.models.starter import starter_path
from launcher.probing.simulated_machine import simulated_machine
from launcher.probing.sizer import Sizer
from launcher.progress import Progress
from launcher.scratch import scratch_folder
from launcher.settings.command_line import parse_command_line
from launcher.settings.options import BY_KEY, MODEL_OPTIONS
from launcher.settings.options.companions import PROJECTOR
from launcher.settings.options.text import MODEL
from launcher.settings.paths import file_name, is_url
from launcher.shell import command_text
from launcher.texts import printable, shortened, table
from launcher.units import GIB, size_text
from runtime.errors import UsageError
from runtime.roles import SPEECH, TRANSCRIPTION, Role

_FORMS = (
    "Give owner/repo, owner/repo:Q4_K_M, a link, or a config. pannier search WORDS finds "
    "models, and pannier pull recommended takes a good one that fits."
)


def run(arguments: Sequence[str]) -> int:
    report = in_terminal(work, arguments)
    if "--json" in arguments:
        print(json.dumps(report, indent=2))
    elif report.get("path"):
        print(report["path"])
    elif "catalogue" in report:
        print(*_catalogue_lines(report["recommended"]), sep="\n")
    else:
        print(*map(printable, offer_lines(report)), sep="\n")
    return 0


def work(arguments: Sequence[str], progress: Progress) -> dict[str, Any]:
    own, rest = split_own_flags(arguments, ["--dry-run", "--nommproj"], ["--gpus", "--ram"])
    flags, only_looks = parse_command_line(rest), "--dry-run" in own
    settings, with_projector = files.settings_for(flags), "--nommproj" not in own
    simulated, typed = simulated_machine(own.get("--gpus"), own.get("--ram")), settings[MODEL]
    puller, choices = puller_for(settings, progress, simulated), {x.key: x for x in catalogue()}
    if typed == "starter":
        settings = settings.with_value(MODEL, str(starter_path()))
    if settings[MODEL] == str(starter_path()) or (settings.config_path and MODEL.key not in flags):
        if only_looks:
            raise UsageError("--dry-run is for a repository or a link.", "Use pannier plan.")
        files.require_model(settings)
        settings = settings if with_projector else settings.without(PROJECTOR)
        check_namesakes(settings, progress)
        path = find_model(settings) or fetch_model(settings, progress, simulated)
        projector = fetch_companions(settings, progress, insists=True).get(PROJECTOR.key)
        return {"path": str(path), "projector": projector and str(projector)}
    if speech_model := _speech_model(typed):
        if only_looks:
            raise UsageError("--dry-run is for GGUF models.", "Leave it out.")
        role, source = speech_model
        option = BY_KEY[role.option_key]
        alone = settings.without(*MODEL_OPTIONS).with_value(option, source)
        path = fetch_companions(alone, progress, insists=True)[option.key]
        progress.say(f"To use it, add: --{option.key} {command_text([source])}")
        return {"path": str(path), "projector": None, "role": role.name}
    if typed.lower() in (RECOMMENDED, *choices):
        choice = choices.get(typed.lower()) or best_for(
            with_bandwidth(Sizer(engine_options(settings), simulated).machine, GIB)
        )
        if only_looks:
            return {"recommended": choice.key, "catalogue": list(map(vars, catalogue()))}
        progress.say(_described(choice))
        return _report(puller.pull_choice(choice, with_projector), progress)
    if not (reference := parse_reference(typed, may_be_path=False)):
        cause = (
            f"{shortened(typed, 200)} is not a repository, a link or a config."
            if typed
            else "No model to download is named."
        )
        raise UsageError(cause, _FORMS)
    if only_looks:
        with scratch_folder() as scratch:
            return puller.offers(reference, scratch, with_projector)[1] | {"path": None}
    return _report(puller.pull(reference, with_projector), progress)


def _speech_model(typed: str) -> tuple[Role, str] | None:
    """Its role, and what to give that role's option."""
    if choice := next((x for x in SPEECH_CHOICES if x.key == typed.lower()), None):
        return choice.role, RECOMMENDED
    suffix = PurePosixPath(file_name(typed)).suffix.lower() if is_url(typed) else ""
    role = {".bin": TRANSCRIPTION, ".onnx": SPEECH}.get(suffix)
    return (role, typed) if role else None


def _report(pulled: Pulled, progress: Progress) -> dict[str, Any]:
    if pulled.projector:
        progress.say(f"To let it see images, add: --mmproj {pulled.projector}")
    projector = pulled.projector and str(pulled.projector)
    return {**pulled.report, "path": str(pulled.path), "projector": projector}


def _described(choice: Choice) -> str:
    return (
        f"{choice.name}: about {size_text(choice.download_bytes)}, {choice.licence}. {choice.about}"
    )


def _catalogue_lines(recommended: str) -> list[str]:
    choices: list[Choice | SpeechChoice] = [*catalogue(), *SPEECH_CHOICES]
    rows = (
        [
            ("*" if x.key == recommended else ""),
            x.key,
            size_text(x.download_bytes),
            x.licence,
            x.about,
        ]
        for x in choices
    )
    return table([["", "Name", "Download", "Licence", ""], *rows])
