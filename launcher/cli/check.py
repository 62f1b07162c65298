"""`pannier check`: whether this machine's devices compute rightly, and as planned."""

import json
from collections.abc import Sequence
from typing import Any

from launcher.checking import report
from launcher.checking.checks import run_checks
from launcher.cli import files
from launcher.cli.console.progress import in_terminal
from launcher.hardware.workers import worker_endpoints
from launcher.launching.options import engine_options
from launcher.progress import Progress
from launcher.settings.command_line import parse_command_line
from launcher.settings.options import hardware, workers
from launcher.texts import printable
from runtime.errors import UsageError

_TAKEN_OPTIONS = (
    *(hardware.DEVICES, hardware.CPU_ONLY, hardware.CUDA, hardware.VULKAN),
    *(workers.TARGETS, workers.RPC_MODE, hardware.RESERVE, hardware.RESERVES),
    *(hardware.THREADS, hardware.FAILSAFE, hardware.NO_AVX2),
)


def run(arguments: Sequence[str]) -> int:
    outcome = in_terminal(work, arguments)
    if "--json" in arguments:
        print(json.dumps(outcome, indent=2))
    else:
        print(*map(printable, report.lines(outcome)), sep="\n")
    return 0 if outcome["passed"] else 1


def work(arguments: Sequence[str], progress: Progress) -> dict[str, Any]:
    flags = parse_command_line(arguments)
    if others := flags.keys() - {option.key for option in _TAKEN_OPTIONS}:
        raise UsageError(
            f"check makes a model of its own, and does not use the setting {min(others)}.",
            "It takes flags that choose devices, such as --device CUDA0, --usecpu or --rpctargets.",
        )
    settings = files.settings_for(flags)
    private = dict.fromkeys(worker_endpoints(engine_options(settings).workers), "[address hidden]")
    return report.as_json(run_checks(settings, progress), private)
