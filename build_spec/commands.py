"""What run.py does once it has a Python that is recent enough."""

import argparse
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from build_spec import checks, environment
from build_spec.executable import build_executable
from build_spec.flavours import CMAKE_FLAGS
from build_spec.prerequisites import SetupError
from build_spec.steps import CHECK_NETWORK, CHECKOUT, pip, run_step, wait_through_interrupts
from build_spec.windows import commands as windows

_USAGE = """\
python3 run.py [ARGS]          sets up, then runs `pannier ARGS`, as described below
python3 run.py test [--full]   runs the linters and tests; other arguments go to pytest
python3 run.py bench [ARGS]    races Pannier against llama-server
python3 run.py build           builds the single executable, and a wheel, in dist/
--flavour cpu|cuda|vulkan|metal chooses the engine's build.
--windows, on Linux, runs, tests or builds Pannier for Windows, under Wine.
test --flavour cuda --simulated tests the CUDA backend on stand-in cards, with nvcc and no GPU.
"""
_NO_CROSS_BUILD = {
    "cuda": "nvcc compiles for Windows only with MSVC",
    "vulkan": "it links the Vulkan SDK for Windows, which the cross-build does not have",
    "metal": "Metal exists only on macOS",
}


def dispatch(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="run.py", add_help=False, allow_abbrev=False)
    parser.add_argument("--flavour", choices=CMAKE_FLAGS)
    parser.add_argument("--windows", action="store_true")
    parser.add_argument("--simulated", action="store_true")
    own, rest = parser.parse_known_args(arguments)
    if own.simulated:
        if own.flavour != "cuda" or own.windows or rest[:1] != ["test"]:
            raise SetupError(
                "--simulated stands in for NVIDIA's cards, in tests on Linux only.",
                "Run: python3 run.py test --flavour cuda --simulated",
            )
        return _test_simulated_cuda(rest[1:])
    if own.windows:
        return _for_windows(own.flavour or "cpu", rest)
    if rest[:1] not in (["test"], ["bench"], ["build"]):
        if rest in (["--help"], ["-h"]):
            print(_USAGE, flush=True)
        python = environment.ready_for_running(own.flavour)
        return _become([python, "-P", "-m", "launcher", *rest])
    flavour = own.flavour or "cpu"
    # The executable gets an engine of its own.
    python = environment.ready_for_development("cpu" if rest[0] == "build" else flavour)
    if rest[0] == "test":
        return checks.run_checks(python, rest[1:], flavour)
    if rest[0] == "bench":
        os.environ["PYTHONPATH"] = str(CHECKOUT)
        return _become([python, "-m", "tests.benchmarks", "--flavour", flavour, *rest[1:]])
    _check_no_arguments(rest[1:])
    wheel = pip(environment.VENV, "wheel", "--no-deps", "-w", CHECKOUT / "dist", CHECKOUT)
    run_step("Building the wheel", wheel, CHECK_NETWORK)
    print(max((CHECKOUT / "dist").glob("pannier-*.whl"), key=lambda path: path.stat().st_mtime))
    print(build_executable(python, flavour, CHECKOUT / "dist"))
    return 0


def _check_no_arguments(words: list[str]) -> None:
    if words:
        raise SetupError(
            f"build does not take {words[0]}.", "Its flags are --flavour and --windows."
        )


def _for_windows(flavour: str, words: list[str]) -> int:
    if flavour != "cpu":
        raise SetupError(
            f"--windows cannot make the {flavour} flavour: {_NO_CROSS_BUILD[flavour]}.",
            "Leave --flavour out, or build on that system itself, as the release workflow does.",
        )
    if words[:1] == ["test"]:
        return windows.test(checks.pytest_arguments(words[1:]))
    if words[:1] == ["bench"]:
        raise SetupError("Times under Wine say nothing of Windows.", "Run bench without --windows.")
    if words[:1] == ["build"]:
        _check_no_arguments(words[1:])
        print(windows.build(CHECKOUT / "dist"))
        return 0
    return windows.ready_wine().run_python(("-P", "-m", "launcher", *words))


def _test_simulated_cuda(arguments: list[str]) -> int:
    python = environment.ready_for_development("cpu")
    os.environ["PANNIER_TEST_SIMULATED_CUDA"] = "1"
    os.chdir(CHECKOUT)
    return _become([python.with_name("pytest"), "tests/simulated_gpu", *arguments])


def _become(command: Sequence[str | Path]) -> int:
    """Signals sent to run.py then reach the program itself."""
    if os.name != "nt":
        os.execv(command[0], list(map(str, command)))
    # Windows has no such call.
    with subprocess.Popen(command) as child:
        return wait_through_interrupts(child)
