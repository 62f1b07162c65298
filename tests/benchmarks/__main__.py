"""Races Pannier against other servers, turn and turn about: `python3 run.py bench`."""

import argparse
import os
import shlex
import sys
import tempfile
from pathlib import Path

from build_spec.engine import build_llama_server
from launcher.cli.console.progress import TerminalProgress
from launcher.launching.fetching import fetch_starter
from tests.benchmarks.contestants import DEFAULT_ARGUMENTS, Contestant
from tests.benchmarks.ik import build_ik_server
from tests.benchmarks.models import real_models, write_experts_model
from tests.benchmarks.race import Race
from tests.support.pannier import COMMAND
from tests.support.quantised_models import MIX, write_quantised

# On a large model, the peers would take an hour over the others.
_MAIN_WORKLOADS = ("decode, streamed", "prompt reading", "four")
_CLIENTS = 4


def main():
    options = _parse_arguments()
    with tempfile.TemporaryDirectory() as home:
        models = _models(options, Path(home))
        # No earlier race's saved conversations may help.
        os.environ["PANNIER_HOME"] = home
        is_small = options.starter or options.model or options.wide
        only = options.only or ([""] if is_small else _MAIN_WORKLOADS)
        rounds = options.rounds or (20 if is_small else 7)
        for model in models:
            contestants = _contestants(options, model)
            race = Race(contestants, rounds)
            try:
                table = race.table(only, model)
            finally:
                for contestant in contestants:
                    contestant.stop()
            limits = race.limits or ""
            print(f"{Path(model).name}: medians of {rounds} rounds, with quartiles. {limits}")
            print("", *table, "", sep="\n", flush=True)


def _models(options, folder):
    if options.wide:
        return [write_quantised(folder / "wide.gguf", MIX, width=4096, blocks=8)]
    if options.experts:
        return [write_experts_model(folder / "experts.gguf")]
    if options.starter:
        return [fetch_starter(TerminalProgress())]
    return [options.model] if options.model else real_models()


def _contestants(options, model):
    def program(name, command, pattern, context=options.context):
        values = {"model": model, "context": context, "port": "{port}"}
        words = [word.format(**values) for word in shlex.split(pattern)]
        return Contestant(name, command=[*map(str, command), *words])

    ours = [options.ours] if options.ours else COMMAND
    found = [program("Pannier", ours, f"{DEFAULT_ARGUMENTS} {options.flags}")]
    if not (rival := options.against):
        server = build_llama_server(options.flavour)
        found.append(program("llama-server", [server], options.arguments))
    elif rival.startswith(("http://", "https://")):
        found.append(Contestant(rival, url=rival, model_name=options.model_name))
    else:
        found.append(program(rival, [rival], options.arguments))
    if options.ik:
        # It divides the context among its clients.
        command, context = [build_ik_server(options.ik)], options.context * _CLIENTS
        pattern = f"{DEFAULT_ARGUMENTS} --parallel {_CLIENTS}"
        found += [
            program(f"ik{x}", command, f"{pattern} --log-disable{x}", context)
            for x in ("", " -rtr")
        ]
    return found


def _parse_arguments():
    parser = argparse.ArgumentParser(prog="run.py bench", description=__doc__)
    parser.add_argument("--against", metavar="PATH|URL", help="default: llama-server, built here")
    parser.add_argument(
        "--arguments", default=DEFAULT_ARGUMENTS, help="for a PATH; default: %(default)s"
    )
    parser.add_argument("--model-name", default="default", help="for a URL: the requests' model")
    parser.add_argument("--ik", metavar="FOLDER", help="ik_llama.cpp's source, to race that too")
    parser.add_argument("--ours", metavar="PATH", help="a built executable, to race as Pannier")
    parser.add_argument("--flags", default="", help="more flags for Pannier")
    parser.add_argument("--model", help="default: SmolLM2-1.7B-Instruct, in Q4_K_M and Q8_0")
    parser.add_argument("--starter", action="store_true", help="the starter")
    parser.add_argument("--wide", action="store_true", help="a generated 4,096-wide Q4_K_M mix")
    parser.add_argument("--experts", action="store_true", help="a generated part of Qwen3-30B-A3B")
    parser.add_argument("--only", nargs="+", help="how the workloads' names begin")
    parser.add_argument("--context", type=int, default=4096)
    parser.add_argument("--rounds", type=int, help="default: 7, or 20 for a small or named model")
    parser.add_argument("--flavour", default="cpu")
    return parser.parse_args()


sys.exit(main())
