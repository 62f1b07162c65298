"""`run.py build`: the single executable."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from build_spec import linkage
from build_spec.portable_engine import portable_libraries
from build_spec.prerequisites import SetupError
from build_spec.steps import CHECKOUT, run_step, say
from build_spec.stub.handover import APPLICATION_FILE

_REMEDY = (
    "PyInstaller needs a Python with its shared library (Debian or Ubuntu: sudo apt install "
    "python3-dev; pyenv: --enable-shared), and 1 GB of free disk, or 3 GB for cuda."
)


def build_executable(python: Path, flavour: str, dist: Path) -> Path:
    if sys.platform == "linux" and not shutil.which("objdump"):
        raise SetupError("The build needs objdump.", "Install binutils.")
    # Here, so that its progress shows.
    portable_libraries(flavour)
    with tempfile.TemporaryDirectory() as work:
        command = (python, *pyinstaller_arguments(flavour, dist, Path(work)))
        run_step("Bundling the executable", command, _REMEDY, {"PYINSTALLER_CONFIG_DIR": work})
        if sys.platform == "linux":
            _report_needs(Path(work, "pannier", "folder"))
    return dist / APPLICATION_FILE


def pyinstaller_arguments(
    flavour: str, dist: Path, work: Path, spell: Callable[[Path], str] = str
) -> list[str]:
    """What follows these goes to pannier.spec."""
    folders = ("--distpath", spell(dist), "--workpath", spell(work))
    spec = spell(CHECKOUT / "build_spec" / "pannier.spec")
    return ["-m", "PyInstaller", "--noconfirm", *folders, spec, "--", flavour]


def _report_needs(folder: Path) -> None:
    for family, (version, path) in linkage.latest_versions(linkage.elf_files(folder)).items():
        late = version > linkage.MINIMUM_VERSIONS[family]
        advice = " That is later than a release may need: build on an older system." if late else ""
        say(f"It needs {family} {'.'.join(map(str, version))}, for {path.name}.{advice}")
