# Builds the single executable, in two passes: the application as a folder, then a small one-file
# stub that carries that folder as a zip archive. `python3 run.py build` runs it.

import argparse
import shutil
import sys
from pathlib import Path

from PyInstaller.building.api import COLLECT, EXE, PYZ
from PyInstaller.building.build_main import Analysis
from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

checkout = Path(CONF["specpath"]).parent
sys.path.insert(0, str(checkout))

from build_spec import bundling, ffmpeg_libraries, licences  # noqa: E402
from build_spec.portable_engine import portable_libraries  # noqa: E402
from build_spec.stub import handover  # noqa: E402
from runtime import __version__  # noqa: E402

parser = argparse.ArgumentParser()
parser.add_argument("flavour")
parser.add_argument("--engine", type=Path, help="the folder of an engine that was built elsewhere")
parser.add_argument("--notice", type=Path, action="append", default=[], help="a further licence")
given = parser.parse_args()
flavour, dist, work = given.flavour, Path(CONF["distpath"]), Path(CONF["workpath"])
engine = sorted(given.engine.iterdir()) if given.engine else portable_libraries(flavour)
is_windows = sys.platform == "win32"
common = {
    "name": "pannier",
    "console": True,
    # Packed executables are what virus scanners look for.
    "upx": False,
    "icon": str(bundling.windows_icon(work)) if is_windows else None,
}
# Paths and text are UTF-8 whatever the locale, LC_ALL=C too.
options = [("X utf8=1", None, "OPTION")]

application = Analysis(
    [str(checkout / "build_spec" / "application.py")],
    pathex=[str(checkout)],
    # Given here so that what they need is found. They get their own entries below.
    binaries=[(str(path), bundling.ENGINE_FOLDER) for path in engine],
    datas=[
        *collect_data_files("assets"),
        *(
            (str(x), f"assets/{x.parent.relative_to(checkout)}")
            for x in (*checkout.glob("docs/**/*.md"), *checkout.glob("docs/images/*.png"))
        ),
        # llguidance reads its own version as it is imported.
        *copy_metadata("llguidance"),
        *collect_data_files("misaki", includes=["data/us_*.json", "data/gb_*.json"]),
    ],
    # Commands and children are imported by name.
    hiddenimports=[
        "assets",
        *collect_submodules("av"),
        "misaki",
        "PySide6.QtSvg",
        *collect_submodules("launcher"),
        *collect_submodules("runtime"),
    ],
    excludes=list(bundling.UNUSED_MODULES),
)
binaries = bundling.stripped(bundling.application_binaries(application.binaries, engine), work)
binaries = ffmpeg_libraries.without_video_codecs(binaries, work)
notices = work / licences.FILE_NAME
modules = [name for name, _, _ in application.pure]
notices.write_text(
    licences.licences_text(modules, binaries, flavour, given.notice), encoding="utf-8"
)
# Qt's hook would load Qt in every process, and put its paths into the environment.
scripts = [entry for entry in application.scripts if "pyside" not in entry[0]]
CONF["distpath"] = str(work / "folder")
folder = COLLECT(
    EXE(PYZ(application.pure), scripts, options, exclude_binaries=True, **common),
    binaries,
    [*filter(bundling.wanted, application.datas), (licences.FILE_NAME, str(notices), "DATA")],
    name="pannier",
    upx=False,
)

payload, marker = work / handover.PAYLOAD_ENTRY, work / handover.MARKER_FILE
marker.write_text(f"pannier-{flavour}-{__version__}-{bundling.pack(Path(folder.name), payload)}")
# The bootloader unpacks programs before data.
marker.chmod(0o755)

CONF["distpath"], CONF["workpath"] = str(dist), str(work / "stub")
Path(CONF["workpath"]).mkdir(exist_ok=True)
stub = Analysis(
    [str(checkout / "build_spec" / "stub" / "__main__.py")],
    pathex=[str(checkout)],
    hiddenimports=["platformdirs.unix", "platformdirs.macos", "platformdirs.windows"],
    excludes=list(bundling.STUB_UNUSED_MODULES),
)
EXE(
    PYZ(stub.pure),
    stub.scripts,
    options,
    bundling.stripped(bundling.application_binaries(stub.binaries, []), work),
    stub.datas,
    # The bootloader leaves an entry of the kind PKG where it is.
    [(handover.MARKER_FILE, str(marker), "DATA"), (handover.PAYLOAD_ENTRY, str(payload), "PKG")],
    # Copying the stub's few files is quicker than inflating them at every start.
    cdict={},
    **common,
)
shutil.copy(notices, dist)
