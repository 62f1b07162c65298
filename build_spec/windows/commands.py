"""What run.py does with --windows."""

from collections.abc import Sequence
from pathlib import Path

from build_spec.steps import CHECKOUT
from build_spec.windows import cross_engine
from build_spec.windows.python import engine_package, windows_python
from build_spec.windows.tools import check_tools
from build_spec.windows.wine import Wine, shared_prefix


def ready_wine(with_engine: bool = True) -> Wine:
    check_tools()
    python = windows_python()
    prefix = shared_prefix(python)
    libraries: Sequence[Path] = cross_engine.libraries_for_tests() if with_engine else []
    return Wine(prefix, python, engine_package(libraries))


def test(pytest_arguments: Sequence[str]) -> int:
    return ready_wine().run_python(("-m", "pytest", *pytest_arguments), cwd=CHECKOUT)
