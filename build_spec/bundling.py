"""Decides what goes into the executable. pannier.spec calls it with PyInstaller's lists."""

import hashlib
import re
import stat
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from build_spec import linkage
from build_spec.linkage import Entry
from build_spec.steps import CHECKOUT
from build_spec.stub.handover import APPLICATION_FILE

ENGINE_FOLDER = "llama_cpp/lib"
# Only optional imports, or tools that are installed beside us, lead to these.
UNUSED_MODULES = (
    *("PyInstaller", "hypothesis", "mypy", "pytest", "_pytest", "setuptools", "pkg_resources"),
    *("cryptography", "openai", "httpx", "requests", "fsspec", "tkinter", "curses", "readline"),
    # The tests' MCP package, and what comes with it. Other libraries would import it if they could.
    *("mcp", "mcp_types", "jsonschema", "jwt", "sse_starlette"),
    # PyYAML works without it, and no YAML is read.
    "yaml._yaml",
    # Downloads go over plain HTTP, which can be resumed.
    "hf_xet",
    *("unittest", "pydoc", "doctest", "lib2to3", "distutils", "xmlrpc", "pygments"),
    *("numpy.f2py", "numpy.testing", "pydantic.v1", "pydantic.mypy", "PySide6.QtNetwork"),
    *(
        f"PIL.{x}"
        for x in ("_avif", "_imagingcms", "_imagingft", "_imagingtk", "ImageQt", "ImageTk")
    ),
)
STUB_UNUSED_MODULES = (
    *UNUSED_MODULES,
    *("ssl", "hashlib", "bz2", "lzma", "decimal", "statistics", "socket", "email", "tarfile"),
    *("unicodedata", "pickle", "logging", "argparse", "inspect", "tracemalloc", "csv", "datetime"),
)
_QT_PLUGINS = re.compile(
    r"platforms/(lib)?q(xcb|wayland.*|offscreen|windows|cocoa)\."
    r"|(platformthemes|wayland-shell-integration|wayland-decoration-client)/"
    r"|platforminputcontexts/.*(compose|ibus)|(iconengines|imageformats)/(lib)?qsvg"
)
_UNUSED_FILES = re.compile(
    r"/translations/|opengl32sw|Qt6Network\.dll|^llama_cpp/lib/|_codecs_|_multibytecodec"
    # ONNX Runtime's Python module holds all of it again.
    r"|(^|/)(lib)?onnxruntime\.(so|dll|[\d.]+dylib)"
    # These come with the user's driver.
    r"|^(vulkan-1|nvcuda|nvml)\.dll"
    # These are part of Windows 10, which loads its own whatever a program brings.
    r"|^(ucrtbase|api-ms-win-[\w-]+)\.dll"
)
# The engine that is installed here has libraries that the portable one has not.
_ENGINE_LIBRARY = re.compile(r"(lib)?(ggml|llama|mtmd)\b.*\.(dll|dylib|so)\b")


def wanted(entry: Entry) -> bool:
    name = entry[0].replace("\\", "/")
    if "PySide6" in name and "/plugins/" in name:
        return bool(_QT_PLUGINS.search(name))
    # On Linux every library finds its own, and a drive for portable use may not hold links.
    return not (_UNUSED_FILES.search(name) or (entry[2] == "SYMLINK" and sys.platform == "linux"))


def application_binaries(found: Iterable[Entry], engine: Sequence[Path]) -> list[Entry]:
    """With the portable engine in place of the one that is installed here."""
    names = {path.name for path in engine}

    def is_engines(entry: Entry) -> bool:
        """PyInstaller puts a second copy at the top of each library that another one links."""
        return entry[0] in names or bool(_ENGINE_LIBRARY.match(entry[0]))

    entries = [entry for entry in found if wanted(entry) and not is_engines(entry)]
    entries += [(f"{ENGINE_FOLDER}/{path.name}", str(path), "BINARY") for path in engine]
    if sys.platform == "darwin":
        # There, it makes every library look for the others at the top.
        entries += [(name, f"{ENGINE_FOLDER}/{name}", "SYMLINK") for name in sorted(names)]
    return linkage.needed_only(entries) if sys.platform == "linux" else entries


def pack(folder: Path, archive_path: Path) -> str:
    """Returns a digest of the contents."""
    paths = [path for path in folder.rglob("*") if path.is_symlink() or path.is_file()]
    digest = hashlib.sha256()
    with zipfile.ZipFile(archive_path, "w") as archive:
        # The program comes last, so that an unfinished copy cannot be started.
        for path in sorted(paths, key=lambda x: (x == folder / APPLICATION_FILE, x)):
            member = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            mode = path.lstat().st_mode
            content = bytes(path.readlink()) if stat.S_ISLNK(mode) else path.read_bytes()
            member.external_attr = mode << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
            digest.update(f"{member.filename} {len(content)} ".encode())
            digest.update(content)
    return digest.hexdigest()[:12]


def stripped(entries: Iterable[Entry], work: Path) -> list[Entry]:
    """A Python built from source is mostly debug data, and so are PyAV's modules.

    Other wheels' files break when stripped.
    """

    def strip(entry: Entry) -> Entry:
        name, source, kind = entry
        is_pythons = Path(source).is_relative_to(sys.base_prefix) and "site-packages" not in source
        if sys.platform != "linux" or not (is_pythons or name.startswith("av/")):
            return entry
        copy = work / "stripped" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "--strip-debug", "-o", copy, source], check=True)
        return name, str(copy), kind

    return list(map(strip, entries))


def windows_icon(work: Path) -> Path:
    from PySide6.QtCore import QSize
    from PySide6.QtGui import QImageReader

    reader = QImageReader(str(CHECKOUT / "assets" / "icons" / "pannier.svg"))
    reader.setScaledSize(QSize(256, 256))
    reader.read().save(str(path := work / "pannier.ico"))
    return path
