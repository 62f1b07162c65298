"""`run.py build --windows`: PyInstaller, in Windows' Python under Wine."""

import tempfile
from dataclasses import replace
from pathlib import Path

from build_spec.executable import pyinstaller_arguments
from build_spec.steps import run_step
from build_spec.windows import cross_engine, mingw
from build_spec.windows.python import engine_package
from build_spec.windows.wine import Wine, windows_path


def build_executable(wine: Wine, dist: Path) -> Path:
    package = engine_package(cross_engine.libraries_for_any_processor())
    wine = replace(wine, engine_package=package)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (notice := work / "MinGW-w64 and GCC's runtime libraries.txt").write_text(mingw.notices())
        cross_built = ("--engine", windows_path(package / "llama_cpp" / "lib"))
        command = wine.python_command(
            *pyinstaller_arguments("cpu", dist, work, windows_path),
            *cross_built,
            *("--notice", windows_path(notice)),
        )
        wine.start_services()
        run_step(
            "Bundling the executable for Windows",
            command,
            "It needs 1 GB of free disk.",
            {**wine.variables(), "PYINSTALLER_CONFIG_DIR": windows_path(work)},
        )
    return dist / "pannier.exe"
