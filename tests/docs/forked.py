"""Runs `pannier` in a fork of a process that has its libraries loaded already.

Importing them would be half of the time that the guides' commands take.
"""

import multiprocessing
import os
import sys
from collections.abc import Mapping, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path

# Not huggingface_hub, which reads the environment as it is imported.
_PRELOADED = [
    "launcher.cli.main",
    "launcher.cli.launch",
    "launcher.cli.modes.serve",
    "runtime.api.server",
    "gguf",
    "pytest",
]


def start_pannier(arguments: Sequence[str], log: Path) -> BaseProcess:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    log.write_bytes(b"")
    process = context.Process(target=_run, args=(arguments, dict(os.environ), log))
    process.start()
    return process


def _run(arguments: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
    from launcher.cli.main import main
    from launcher.hardware import bandwidth

    # No guide depends on the speed of RAM, and each would spend a second on measuring it.
    bandwidth._BYTES = 1 << 20
    os.environ.clear()
    os.environ.update(environment)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.exit(main(arguments))
