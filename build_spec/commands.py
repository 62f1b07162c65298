"""What run.py does once it has a Python that is recent enough."""

import argparse
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from build_spec import environment
from build_spec.executable import build_executable
from build_spec.flavours import CMAKE_FLAGS
from build_spec.prerequisites import SetupError
from build_spec.steps import CHECK_NETWORK, CHECKOUT, pip, run_step, say

_USAGE = """\
python3 run.py [ARGS]          sets up, then runs `pannier ARGS`, as described below
python3 run.py test [--full]   runs the linters and tests; other arguments go to pytest
python3 run.py bench [ARGS]    races Pannier against llama-server
python3 run.py build           builds the single executable, and a wheel, in dist/
--flavour cpu|cuda|vulkan|metal chooses the engine's build.
"""
_LINTERS = (("ruff", "check"), ("ruff", "format", "--check"), ("mypy",), ("lint-imports",))


def dispatch(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="run.py", add_help=False, allow_abbrev=False)
    parser.add_argument("--flavour", choices=CMAKE_FLAGS)
    own, rest = parser.parse_known_args(arguments)
    if rest[:1] not in (["test"], ["bench"], ["build"]):
        if rest in (["--help"], ["-h"]):
            print(_USAGE, flush=True)
        python = environment.ready_for_running(own.flavour)
        return _become([python, "-P", "-m", "launcher", *rest])
    flavour = own.flavour or "cpu"
    # The executable gets an engine of its own.
    python = environment.ready_for_development("cpu" if rest[0] == "build" else flavour)
    if rest[0] == "test":
        return _test(python, rest[1:])
    if rest[0] == "bench":
        os.environ["PYTHONPATH"] = str(CHECKOUT)
        return _become([python, "-m", "tests.benchmarks", "--flavour", flavour, *rest[1:]])
    if rest[1:]:
        raise SetupError(f"build does not take {rest[1]}.", "Its only flag is --flavour.")
    wheel = pip(environment.VENV, "wheel", "--no-deps", "-w", CHECKOUT / "dist", CHECKOUT)
    run_step("Building the wheel", wheel, CHECK_NETWORK)
    print(max((CHECKOUT / "dist").glob("pannier-*.whl"), key=lambda path: path.stat().st_mtime))
    print(build_executable(python, flavour, CHECKOUT / "dist"))
    return 0


def _test(python: Path, arguments: list[str]) -> int:
    selection = [] if "--full" in arguments else ["-m", "not slow"]
    pytest = ("pytest", *selection, *(word for word in arguments if word != "--full"))
    failed = []
    # No Windows machine runs the tests, so this is all that checks its branches.
    for_windows = [("mypy", "--platform", "win32")] if "--full" in arguments else []
    for tool, *words in (*_LINTERS, *for_windows, pytest):
        say(f"\n== {tool} {' '.join(words)}")
        if subprocess.run([python.with_name(tool), *words], cwd=CHECKOUT).returncode:
            failed.append(tool)
    if not _check_web_page(required="--full" in arguments):
        failed.append("npm run check")
    say(f"\nFailed: {', '.join(failed)}" if failed else "\nAll checks passed.")
    return int(bool(failed))


def _check_web_page(required: bool) -> bool:
    say("\n== npm run check")
    if not (npm := shutil.which("npm")):
        say("The web page's linter and type checker need Node.js and npm, which were not found.")
        return not required
    lock, installed = (
        CHECKOUT / "package-lock.json",
        CHECKOUT / "node_modules" / ".package-lock.json",
    )
    if not installed.exists() or installed.stat().st_mtime < lock.stat().st_mtime:
        install = (npm, "ci", "--prefix", CHECKOUT, "--ignore-scripts", "--no-audit")
        run_step("Installing the web page's checkers", install, CHECK_NETWORK)
    return not subprocess.run([npm, "run", "--silent", "check"], cwd=CHECKOUT).returncode


def _become(command: Sequence[str | Path]) -> int:
    """Signals sent to run.py then reach the program itself."""
    if os.name != "nt":
        os.execv(command[0], list(map(str, command)))
    # Windows has no such call. Ctrl-C reaches both processes, and the child decides.
    with subprocess.Popen(command) as child:
        while True:
            try:
                return child.wait()
            except KeyboardInterrupt:
                continue
