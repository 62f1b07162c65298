"""Races Pannier against another server, turn and turn about: `python3 run.py bench`."""

import argparse
import os
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

from build_spec.engine import build_llama_server
from build_spec.steps import say
from launcher.cli.console.progress import TerminalProgress
from launcher.launching.fetching import fetch_starter
from tests.benchmarks.contestants import DEFAULT_ARGUMENTS, Contestant
from tests.benchmarks.workloads import RESTART, WORKLOADS
from tests.support.pannier import COMMAND
from tests.support.quantised_models import MIX, write_quantised

# ggml's threads spin for about 0.2 s after a reply, which would slow the other contestant.
_PAUSE_S = 0.3
_MOST_STARTS = 7
_MOST_RESTARTS = 3


def main():
    options = _parse_arguments()
    model = options.model or fetch_starter(TerminalProgress())
    # No earlier race's saved conversations may help.
    home = tempfile.TemporaryDirectory()
    os.environ["PANNIER_HOME"] = home.name
    if options.wide:
        model = write_quantised(Path(home.name) / "wide.gguf", MIX, width=4096, blocks=8)

    def arguments(pattern):
        values = {"model": model, "context": options.context, "port": "{port}"}
        return [word.format(**values) for word in shlex.split(pattern)]

    ours = Contestant(
        "Pannier",
        command=[
            *([options.ours] if options.ours else COMMAND),
            *arguments(f"{DEFAULT_ARGUMENTS} {options.flags}"),
        ],
    )
    rival = options.against or str(build_llama_server(options.flavour))
    if rival.startswith(("http://", "https://")):
        theirs = Contestant(rival, url=rival, model_name=options.model_name)
    else:
        theirs = Contestant(rival, command=[rival, *arguments(options.arguments)])
    try:
        rows = _race(ours, theirs, options.rounds, options.only)
    finally:
        ours.stop()
        theirs.stop()
        home.cleanup()
    print(f"Pannier against {theirs.name}: medians of {options.rounds} rounds, with quartiles.\n")
    print("| | Pannier | Other | Compared | Quartiles |\n|---|---|---|---|---|")
    print(*rows, sep="\n")


def _race(ours, theirs, rounds, only):
    def in_turn(count, measure):
        """Who goes first alternates, so that a drifting machine favours neither."""
        results = {ours: [], theirs: []}
        for number in range(count):
            for contestant in (ours, theirs) if number % 2 else (theirs, ours):
                time.sleep(_PAUSE_S)
                results[contestant].append(measure(contestant, number))
        return results[ours], results[theirs]

    def cold_start(contestant, _):
        contestant.stop()
        return contestant.start()

    def memory(label):
        return _difference(label, "MB", 0, *in_turn(1, lambda each, _: each.resident_mb()))

    say("Starting")
    starts = in_turn(min(rounds, _MOST_STARTS), cold_start)
    costs = []
    if theirs.command:
        costs += [
            _difference("Start to first reply", "s", 2, *starts),
            memory("Memory at first reply"),
        ]
    speeds = []
    for name, workload in WORKLOADS.items():
        if not name.lower().startswith(tuple(only)) or (name == RESTART and not theirs.command):
            continue
        say(name)

        def tokens_per_s(contestant, number, name=name, workload=workload):
            if prepare := getattr(workload, "prepare", None):
                prepare(contestant, f"{name}/{number}")
            started_at = time.perf_counter()
            return workload(contestant, f"{name}/{number}") / (time.perf_counter() - started_at)

        first, second = in_turn(
            min(rounds, _MOST_RESTARTS) if name == RESTART else rounds, tokens_per_s
        )
        if theirs.command and name == "Four clients":
            costs.append(memory("Memory after four clients"))
        ratios = [a / b for a, b in zip(first, second, strict=True)]
        speeds.append(_row(f"{name}, tokens/s", ".0f", first, second, ".2f", ratios))
    return speeds + costs


def _difference(label, unit, digits, first, second):
    differences = [a - b for a, b in zip(first, second, strict=True)]
    return _row(f"{label}, {unit}", f".{digits}f", first, second, f"+.{digits}f", differences)


def _row(label, form, first, second, compared_form, compared):
    spread = ""
    if len(compared) > 1:
        low, _, high = statistics.quantiles(compared, method="inclusive")
        spread = f"{low:{compared_form}} to {high:{compared_form}}"
    ours, theirs, middle = map(statistics.median, (first, second, compared))
    return f"| {label} | {ours:{form}} | {theirs:{form}} | {middle:{compared_form}} | {spread} |"


def _parse_arguments():
    parser = argparse.ArgumentParser(prog="run.py bench", description=__doc__)
    parser.add_argument("--against", metavar="PATH|URL", help="default: llama-server, built here")
    parser.add_argument(
        "--arguments", default=DEFAULT_ARGUMENTS, help="for a PATH; default: %(default)s"
    )
    parser.add_argument("--model-name", default="default", help="for a URL: the requests' model")
    parser.add_argument("--ours", metavar="PATH", help="a built executable, to race as Pannier")
    parser.add_argument("--flags", default="", help="more flags for Pannier")
    parser.add_argument("--model", help="default: the starter")
    parser.add_argument("--wide", action="store_true", help="a generated 4,096-wide Q4_K_M mix")
    parser.add_argument("--only", nargs="+", default=[""], help="how the workloads' names begin")
    parser.add_argument("--context", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--flavour", default="cpu")
    return parser.parse_args()


sys.exit(main())
