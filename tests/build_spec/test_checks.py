import shlex

import pytest

from build_spec import checks
from tests.support.system import windows_lacks


@pytest.mark.parametrize(
    ("line", "is_parallel"),
    [
        ("", True),
        ("--full -x -rs", True),
        ("tests/runtime -k 'not gpu'", True),
        ("tests/a.py tests/b.py", True),
        ("tests/a.py::one tests/a.py::two", False),
        ("-s tests/launcher", False),
        ("-xsv", False),
        ("-m gpu", False),
        ("--pdb", False),
        ("-n0", False),
    ],
)
def test_workers_start_only_where_they_help(line, is_parallel):
    assert ("-n" in checks.parallel_arguments(shlex.split(line))) == is_parallel


@windows_lacks("/bin/sh")
@pytest.mark.parametrize("failing", ["nothing", "pytest", "mypy"])
def test_any_failure_is_named_and_no_check_is_left_out(tmp_path, monkeypatch, capfd, failing):
    monkeypatch.setenv("PATH", str(tmp_path))
    tools = ("ruff", "mypy", "lint-imports", "pytest")
    for tool in tools:
        (tmp_path / tool).write_text(f"#!/bin/sh\necho {tool} ran >&2; [ {tool} != {failing} ]")
        (tmp_path / tool).chmod(0o755)
    exit_code, said = checks.run_checks(tmp_path / "python", [], "cpu"), capfd.readouterr().err
    assert all(f"{tool} ran" in said for tool in tools)
    expected = (0, "All checks passed.") if failing == "nothing" else (1, f"Failed: {failing}")
    assert (exit_code, said.splitlines()[-1]) == expected
