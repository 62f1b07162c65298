"""Gathers the licences of all that the executable holds."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path

from build_spec import engine_source, whisper_source
from build_spec.steps import CHECKOUT

FILE_NAME = "THIRD-PARTY-LICENSES.txt"
# In a Python from conda-forge: a folder of texts for each of its packages.
CONDA_LICENCES = "licences"
_LICENCE_FILE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE)[^/]*(?<!\.py)$", re.IGNORECASE)
_TEXTS = CHECKOUT / "build_spec" / "licence_texts"
_QT = """\
Pannier uses Qt {version} and Qt for Python, unchanged and as shared libraries, under the GNU Lesser
General Public License, version 3. To use other builds of them, run `pannier --unpack FOLDER` and
replace the files in FOLDER/_internal/PySide6. Their source is at
https://download.qt.io/official_releases/qt/ and https://download.qt.io/official_releases/QtForPython/.
Qt holds further parts, ICU among them, whose notices are at
https://doc.qt.io/qt-6/licenses-used-in-qt.html."""
_FFMPEG = """\
Pannier reads and writes audio with the FFmpeg libraries that come with PyAV {version}, as shared
libraries, under the GNU Lesser General Public License, version 3. They hold LAME (LGPL 2) and link
Opus (BSD); on Windows also GNU libiconv (LGPL 2.1), zlib and GCC's runtime. The video codecs that
they were built with, x264 and x265 among them, are left out: on Windows the libraries' import
tables no longer name those, and elsewhere empty libraries stand in. To use other builds, run
`pannier --unpack FOLDER` and replace the files in FOLDER/_internal/av.libs. Their source and build
scripts are at https://ffmpeg.org/releases/ and https://github.com/PyAV-Org/pyav-ffmpeg."""
_CUDA = """\
The CUDA runtime and cuBLAS libraries are NVIDIA's, and are distributed under the terms for
redistributable components of the CUDA Toolkit's licence: https://docs.nvidia.com/cuda/eula/"""


def licences_text(
    modules: Iterable[str],
    binaries: Sequence[tuple[str, str, str]],
    flavour: str,
    notices: Iterable[Path] = (),
) -> str:
    sections = {
        "Pannier": _read(CHECKOUT / "LICENSE"),
        "llama.cpp and ggml": engine_source.licence_text(),
        "whisper.cpp": whisper_source.read_file("LICENSE").decode(),
        f"Python {sys.version.split()[0]}": _python_licence(),
        "The web page's libraries": _read(CHECKOUT / "assets" / "web" / "vendor" / "LICENSES.txt"),
        "Qt": _QT.format(version=metadata.version("PySide6-Essentials")),
        "FFmpeg": _FFMPEG.format(version=metadata.version("av")),
        **{path.stem: _read(path) for path in (*sorted(_TEXTS.iterdir()), *notices)},
        **({"NVIDIA CUDA": _CUDA} if flavour == "cuda" else {}),
        **dict(_distributions(modules)),
        **dict(_conda_packages({Path(source) for _, source, _ in binaries})),
        **dict(
            _system_libraries(source for name, source, _ in binaries if Path(name).name == name)
        ),
    }
    rule = "=" * 100
    return "".join(
        f"{rule}\n{title}\n{rule}\n\n{text.strip()}\n\n" for title, text in sections.items()
    )


def _distributions(modules: Iterable[str]) -> Iterator[tuple[str, str]]:
    owners = metadata.packages_distributions()
    names = {name for module in modules for name in owners.get(module.partition(".")[0], ())}
    # Its bootloader is the executable's first part.
    for name in sorted((names | {"pyinstaller"}) - {"pannier"}, key=str.lower):
        distribution = metadata.distribution(name)
        files = [
            x
            for x in distribution.files or ()
            # ONNX Runtime keeps them at the top of its package.
            if _LICENCE_FILE.search(x.name) and (".dist-info" in x.parts[0] or len(x.parts) == 2)
        ]
        facts = distribution.metadata
        stated = (
            facts.get_all("License-Expression")
            or facts.get_all("License")
            or facts.get_all("Classifier")
            or []
        )
        texts = [_read(Path(str(file.locate()))) for file in files] or stated
        yield f"{distribution.name} {distribution.version}", "\n\n".join(texts)


def _conda_packages(shipped: set[Path]) -> Iterator[tuple[str, str]]:
    python = Path(sys.base_prefix)
    for folder in sorted((python / CONDA_LICENCES).glob("*")):
        record = json.loads((python / "conda-meta" / f"{folder.name}.json").read_bytes())
        if record["name"] != "python" and shipped & {python / name for name in record["files"]}:
            # Microsoft's comes in word processors' formats too.
            plain = (x for x in sorted(folder.rglob("*")) if x.suffix not in (".RTF", ".DOCX"))
            texts = (_read(path) for path in plain if path.is_file())
            yield f"{record['name']} {record['version']}", "\n\n".join(texts)


def _system_libraries(sources: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Releases for Linux are built on Ubuntu, whose packages each carry their notice."""
    if not shutil.which("dpkg-query"):
        return
    for source in sorted(sources):
        query = ["dpkg-query", "--search", f"*/{Path(source).resolve().name}"]
        package = subprocess.run(query, capture_output=True, text=True).stdout.partition(":")[0]
        notice = Path("/usr/share/doc", package, "copyright")
        if package and not package.startswith("libpython") and notice.exists():
            yield package, _read(notice)


def _python_licence() -> str:
    places = (Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix))
    found = (path for place in places for path in place.glob("LICENSE*"))
    return next(map(_read, found), "See https://docs.python.org/3/license.html")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
