"""What run.py does with --windows."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from build_spec.steps import CHECKOUT, say
from build_spec.windows import cross_engine
from build_spec.windows.executable import build_executable
from build_spec.windows.python import engine_package, windows_python
from build_spec.windows.tools import check_tools
from build_spec.windows.wine import Wine, create_prefix, shared_prefix, windows_path

_EXECUTABLE_TESTS = CHECKOUT / "tests" / "windows_executable"
_EXECUTABLE_VARIABLE = "PANNIER_TEST_EXECUTABLE"
# A space, a letter of the ANSI code page, and two outside it.
_USER = "Müller 模型"
_NO_TESTS = 5


def ready_wine(with_engine: bool = True) -> Wine:
    check_tools()
    python = windows_python()
    prefix = shared_prefix(python)
    libraries: Sequence[Path] = cross_engine.libraries_for_tests() if with_engine else []
    return Wine(prefix, python, engine_package(libraries))


def build(dist: Path) -> Path:
    return build_executable(ready_wine(with_engine=False), dist)


def test(pytest_arguments: Sequence[str]) -> int:
    """The suite, and then the executable. A path among the arguments chooses one of the two."""
    words = (CHECKOUT / word.partition("::")[0] for word in pytest_arguments if word)
    paths = [path.resolve() for path in words if path.resolve().is_relative_to(CHECKOUT / "tests")]
    of_executable = [path.is_relative_to(_EXECUTABLE_TESTS) for path in paths]
    wants_suite, wants_executable = (
        not (paths and all(of_executable)),
        not paths or any(of_executable),
    )
    check_tools(*(["Xvfb"] if wants_executable else []))
    exit_codes = []
    if wants_suite:
        say("\n== pytest, under Wine")
        exit_codes.append(_pytest(ready_wine(), pytest_arguments, {}))
    if wants_executable:
        say("\n== pannier.exe, under Wine")
        selection = [] if paths else [windows_path(_EXECUTABLE_TESTS)]
        exit_codes.append(_test_executable([*pytest_arguments, *selection]))
    # -k may leave one of the two with nothing to run.
    return int(set(exit_codes) - {_NO_TESTS} != {0})


def _test_executable(pytest_arguments: Sequence[str]) -> int:
    """In a new prefix, so that the file meets a user's real, empty folders and registry."""
    executable = Path(os.environ.get(_EXECUTABLE_VARIABLE) or build(CHECKOUT / "dist"))
    wine = ready_wine()
    with tempfile.TemporaryDirectory() as folder, _virtual_display() as display:
        wine, user = replace(wine, prefix=Path(folder)), {"USER": _USER}
        create_prefix(wine.prefix, wine.python, user)
        variables = {
            **user,
            "DISPLAY": display,
            _EXECUTABLE_VARIABLE: windows_path(executable),
            "PANNIER_TEST_DISPOSABLE_ACCOUNT": "1",
        }
        try:
            return _pytest(wine, pytest_arguments, variables)
        finally:
            wine.end_all()


def _pytest(wine: Wine, arguments: Sequence[str], variables: Mapping[str, str]) -> int:
    return wine.run_python(("-m", "pytest", *arguments), variables, CHECKOUT)


@contextmanager
def _virtual_display() -> Iterator[str]:
    command = ("Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-noreset")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()
