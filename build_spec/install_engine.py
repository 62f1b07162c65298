"""Builds the engine with Pannier's patches, and installs it for the Python that runs this.

It is for a Pannier that pip installed, and needs no checkout: only a C++ compiler, and the
package index. Stop Pannier first.
"""

import argparse
import sys

from build_spec import engine, flavours
from build_spec.engine_source import build_tools
from build_spec.prerequisites import SetupError, check_venv
from build_spec.shims import wheel_with_shims
from build_spec.steps import pip, run_step, say


def install_engine(flavour: str) -> None:
    check_venv()
    if not engine.cached_wheel(flavour):
        engine.check_buildable(flavour)
    wheel = wheel_with_shims(engine.build_wheel(flavour))
    # With the tools' pip, since the environments of pipx and uv have none.
    install = ("--python", sys.executable, "install", "--no-deps", "--force-reinstall", wheel)
    run_step(
        "Installing the engine",
        pip(build_tools(), *install),
        "Stop Pannier, and check that you may change this Python's packages.",
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m build_spec.install_engine", description=__doc__
    )
    parser.add_argument("--flavour", choices=flavours.CMAKE_FLAGS, help="the engine's build")
    options = parser.parse_args()
    try:
        install_engine(options.flavour or flavours.detect())
    except SetupError as error:
        say(str(error))
        return 2
    except OSError as error:
        say(f"Error: {error}.\nCheck the disk's free space and permissions.")
        return 2
    except KeyboardInterrupt:
        say("\nInterrupted. The same command goes on from here.")
        return 130
    say("The tuned engine is installed.")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
