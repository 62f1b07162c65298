"""`pannier plan`: where a model would go, on this machine or on another."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from launcher.cli import files
from launcher.cli.looked_at import LookedAt, looked_at
from launcher.cli.own_flags import split_own_flags
from launcher.cli.terminal import show_error, show_notices
from launcher.library.offer_view import offer_lines
from launcher.loading.forecast import Forecaster
from launcher.loading.imagined import imagine
from launcher.models.hollow import EXAMPLES, example_table, write_hollow_model
from launcher.models.reading import read_layout
from launcher.models.sparse import sparse_folder
from launcher.planning import plan_view
from launcher.planning.alternatives import alternatives, automatic_plan
from launcher.settings.command_line import parse_command_line
from launcher.texts import printable
from launcher.units import size_text
from runtime.errors import UsageError


def run(arguments: Sequence[str]) -> int:
    own, rest = split_own_flags(arguments, ["--json"], ["--gpus", "--ram", "--example"])
    settings = files.settings_for(parse_command_line(rest))
    imagined = imagine(own.get("--gpus"), own.get("--ram"))
    source = _example(own["--example"]) if "--example" in own else looked_at(settings, imagined)
    with source as seen:
        forecast = Forecaster().forecast(settings, seen.model, imagined)
    situation, plan = forecast.situation, forecast.plan
    notices = [*settings.notices, *forecast.notices, *plan.notices]
    automatic = automatic_plan(situation) if plan.by_hand else None
    others = list(alternatives(situation, plan))
    if "--json" in own:
        report = (
            seen.offers
            | plan_view.as_json(plan)
            | {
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
        )
        print(json.dumps(report, indent=2))
    else:
        lines = [
            *([*offer_lines(seen.offers), ""] if seen.offers else []),
            f"{seen.model.path.name}, {size_text(situation.model.size_bytes)}: "
            f"{plan_view.summary(plan)}",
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


@contextmanager
def _example(name: str) -> Iterator[LookedAt]:
    if name.lower() not in EXAMPLES:
        raise UsageError(f"There is no example {name}.", f"Choose from: {', '.join(EXAMPLES)}.")
    with sparse_folder() as folder:
        path = write_hollow_model(folder / f"{name}.gguf", *example_table(name.lower()))
        yield LookedAt(read_layout(path))
