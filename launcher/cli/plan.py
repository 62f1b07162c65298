"""`pannier plan`: where a model would go, on this machine or on another."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from launcher.cli import files, plan_view
from launcher.cli.engine import short_lived_engine
from launcher.cli.own_flags import split_own_flags
from launcher.cli.terminal import printable, show_error, show_notices
from launcher.hardware.cpu import probe_cpu
from launcher.hardware.machine import Gpu, Machine
from launcher.loading.loader import memory_users, recalled
from launcher.loading.survey import survey
from launcher.loading.trials import calibrate, settle
from launcher.models.hollow import EXAMPLES, example_table, write_hollow_model
from launcher.models.layout import ModelLayout
from launcher.models.reading import read_layout
from launcher.planning.alternatives import alternatives, automatic_plan
from launcher.planning.plan import Plan
from launcher.planning.situation import Situation
from launcher.settings.command_line import parse_command_line
from launcher.settings.options.hardware import CPU_ONLY, MAX_GPUS
from launcher.settings.values import Settings
from launcher.units import size_text
from runtime.errors import UsageError

_SIZE = re.compile(r"\s*(\d{1,9}(?:\.\d+)?)\s*([KMGT])(?:i?B)?\s*", re.IGNORECASE)


def run(arguments: Sequence[str]) -> int:
    own, rest = split_own_flags(arguments, ["--json"], ["--gpus", "--ram", "--example"])
    settings = files.settings_for(parse_command_line(rest))
    with tempfile.TemporaryDirectory() as folder:
        path = (
            _example(own["--example"], Path(folder))
            if "--example" in own
            else files.model_path(settings)
        )
        situation, plan, notices = _plan(settings, read_layout(path), own)
    notices = [*settings.notices, *notices, *plan.notices]
    automatic = automatic_plan(situation) if plan.by_hand else None
    others = list(alternatives(situation, plan))
    if "--json" in own:
        report = plan_view.as_json(plan) | {
            "notices": [*notices, *([str(plan.problem)] if plan.problem else [])],
            "automatic": automatic and plan_view.as_json(automatic),
            "alternatives": [
                {
                    "change": x.change,
                    "flags": x.flags,
                    "gain": x.gain,
                    "plan": plan_view.as_json(x.plan),
                }
                for x in others
            ],
        }
        print(json.dumps(report, indent=2))
    else:
        lines = [
            f"{path.name}, {size_text(situation.model.size_bytes)}: {plan_view.summary(plan)}",
            "",
        ]
        lines += [*plan_view.device_lines(plan), f"{'':<8}{plan_view.LEGEND}", ""]
        lines.append(f"To pin this placement, add: {plan_view.as_flags(plan)}")
        if automatic:
            lines += ["", f"The automatic plan (--autofit): {plan_view.summary(automatic)}"]
            lines += plan_view.device_lines(automatic)
        if others:
            lines += ["", "Alternatives:", *map(plan_view.alternative_line, others)]
        print(*map(printable, lines), sep="\n", flush=True)
        show_notices(notices)
    if plan.problem:
        show_error(plan.problem)
    return plan.problem.exit_code if plan.problem else 0


def _plan(
    settings: Settings, model: ModelLayout, own: Mapping[str, str]
) -> tuple[Situation, Plan, list[str]]:
    ram = parse_size(own["--ram"], "--ram") if "--ram" in own else None
    gpus = _imagined_gpus(own["--gpus"]) if "--gpus" in own else None
    lora = files.lora_layout(settings)
    engine_settings = settings if gpus is None else settings.with_value(CPU_ONLY, True)
    with short_lived_engine(engine_settings, model) as engine:
        if gpus is None:
            found = survey(engine, settings)
            machine = replace(
                found.machine, ram_free_bytes=found.machine.ram_free_bytes if ram is None else ram
            )
            notices = [*found.problems, *memory_users(found)]
        else:
            machine = Machine(probe_cpu(), gpus, ram)
            notices = (
                ["Compute buffers are estimates, since those GPUs are not here."] if gpus else []
            )
            notices += (
                [] if ram is not None else ["RAM is assumed to be enough; --ram gives its size."]
            )
        situation = Situation(
            settings, model, machine, calibrate(engine, settings, model, machine.cpu), lora
        )
        if gpus is None and ram is None:
            situation, remembered = recalled(situation)
            notices += remembered
        return *settle(engine, situation), [*model.suspicions, *notices]


def _example(name: str, folder: Path) -> Path:
    if name.lower() not in EXAMPLES:
        raise UsageError(f"There is no example {name}.", f"Choose from: {', '.join(EXAMPLES)}.")
    return write_hollow_model(folder / f"{name}.gguf", *example_table(name.lower()))


def _imagined_gpus(text: str) -> tuple[Gpu, ...]:
    words = [] if text.strip().lower() in ("", "0", "none") else text.split(",")
    if len(words) > MAX_GPUS:
        raise UsageError(f"--gpus names {len(words)} GPUs.", f"The engine takes up to {MAX_GPUS}.")
    return tuple(
        Gpu(f"CUDA{number}", "CUDA", "imagined", size, size, pins_ram=True, present=False)
        for number, size in enumerate(parse_size(word, "--gpus") for word in words)
    )


def parse_size(text: str, flag: str) -> int:
    if not (match := _SIZE.fullmatch(text)):
        remedy = "Give free memory with its unit, as in --gpus 24G,9740M or --ram 64G."
        raise UsageError(f"{flag} cannot be {text!r}.", remedy)
    return int(float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1))
