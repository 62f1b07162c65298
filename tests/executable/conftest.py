"""What ships. PANNIER_TEST_EXECUTABLE names a file to try in place of a new build."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from build_spec.executable import build_executable
from tests.support.pannier import PATIENCE_S, Server
from tests.support.parallel import SHARED_CORES

# tests/windows_executable takes their place.
if sys.platform == "win32":
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def executable(tmp_path_factory):
    if given := os.environ.get("PANNIER_TEST_EXECUTABLE"):
        return Path(given).absolute()
    return build_executable(Path(sys.executable), "cpu", tmp_path_factory.mktemp("dist"))


class Machine:
    """The file alone, with an empty home and an empty PATH, under awkward names."""

    def __init__(self, executable, folder):
        self.home, self.temporary = folder / "hôme 家", folder / "tëmp"
        self.file = self.home / "Загрузки" / "pannier"
        self.file.parent.mkdir(parents=True)
        self.temporary.mkdir()
        shutil.copy(executable, self.file)
        self.cache = self.home / ".cache" / "pannier" / "app"
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "PATH": "",
            "LC_ALL": "C",
            **SHARED_CORES,
        }

    @property
    def unpacked(self):
        (folder,) = self.cache.glob("pannier-*")
        return folder

    def start(self, *arguments, env=None, before=(), **options):
        return subprocess.Popen(
            [*before, self.file, *map(str, arguments)],
            env=self.environment | (env or {}),
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        outputs = process.communicate(timeout=PATIENCE_S)
        return subprocess.CompletedProcess(arguments, process.returncode, *outputs)

    def serve(self, *arguments, env=None, **options):
        environment = [
            f"{name}={value}" for name, value in (self.environment | (env or {})).items()
        ]
        return Server(
            *arguments, command=["env", "-i", *environment, self.file], cwd=self.home, **options
        )


@pytest.fixture
def new_machine(executable, tmp_path):
    yield Machine(executable, tmp_path)
    # Each holds 300 MB, and pytest keeps its last three runs.
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="session")
def machine(executable, tmp_path_factory):
    """One on which it has run before."""
    used = Machine(executable, tmp_path_factory.mktemp("used"))
    assert used.run("--version").returncode == 0
    yield used
    shutil.rmtree(used.home)
