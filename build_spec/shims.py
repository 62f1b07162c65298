"""Builds the libraries that go beside the engine's own. Each is the same for every flavour."""

import platform
import shutil
import sys
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from build_spec import flavours, long_paths, whisper_source
from build_spec.engine_source import (
    SOURCE_SHA256,
    VERSION,
    build_environment,
    build_tools,
    unpacked_source,
    work_folder,
)
from build_spec.prerequisites import check_compiler
from build_spec.steps import cache_folder, cached_folder, digest, exclusive, python_of, run_step
from runtime.engine_pin import WHISPER_SHA256


@dataclass(frozen=True)
class _Shim:
    name: str
    title: str
    # Of the sources that it is built from.
    checksums: str
    # Unpacks any further source into a folder, and returns the CMake flags that name it.
    prepare: Callable[[Path], Sequence[str]] = lambda _: ()

    @property
    def folder(self) -> Path:
        return Path(__file__).with_name(f"{self.name}_shim")


_CHAT = _Shim("chat", "the tool call parsers", SOURCE_SHA256)
_WHISPER = _Shim(
    "whisper",
    "whisper.cpp",
    SOURCE_SHA256 + WHISPER_SHA256,
    lambda work: [f"-DWHISPER_SOURCE={whisper_source.unpacked(work, patched=True).as_posix()}"],
)
_SHIMS = (_CHAT, _WHISPER, _Shim("sampling", "the scan of logits", SOURCE_SHA256))
SHIM_FILES = [path for shim in _SHIMS for path in sorted(shim.folder.iterdir())]


def shim_libraries(cross_flags: Sequence[str] = ()) -> list[Path]:
    return [_library(shim, cross_flags) for shim in _SHIMS]


def wheel_with_shims(wheel: Path) -> Path:
    """pip then removes the libraries with the engine."""
    libraries = shim_libraries()

    def add(folder: Path) -> None:
        folder.mkdir()
        with zipfile.ZipFile(shutil.copy(wheel, folder), "a") as archive:
            for library in libraries:
                archive.write(library, f"llama_cpp/lib/{library.name}")

    return cached_folder("wheel", (wheel, *libraries), add) / wheel.name


def _library(shim: _Shim, cross_flags: Sequence[str]) -> Path:
    files = [path.read_bytes() for path in sorted(shim.folder.iterdir())]
    system = (sys.platform, platform.machine(), platform.libc_ver())
    recipe = digest(shim.checksums, files, system, cross_flags)
    folder = cache_folder() / f"{shim.name}-{VERSION}-{recipe}"
    finished = folder / "lib"
    with exclusive(folder.name):
        if not finished.exists():
            work = work_folder(folder)
            library = _compile(shim, work, cross_flags)
            (draft := folder / "draft").mkdir(parents=True, exist_ok=True)
            library.replace(draft / library.name)
            draft.replace(finished)
            shutil.rmtree(work)
    return next(finished.iterdir())


def _compile(shim: _Shim, work: Path, cross_flags: Sequence[str]) -> Path:
    check_compiler()
    long_paths.check_build_folder(work, "cpu")
    source = unpacked_source(work, patched=False) / "vendor" / "llama.cpp"
    # A copy, because the build folder serves every checkout.
    project = shutil.copytree(shim.folder, work / "shim", dirs_exist_ok=True)
    cmake, build = python_of(build_tools()).with_name("cmake"), work / "build"
    # On Windows the default generator finds Visual Studio, which Ninja does not.
    generator = () if sys.platform == "win32" else ("-G", "Ninja")
    flags = (*generator, f"-DLLAMA_SOURCE={source.as_posix()}", *shim.prepare(work), *cross_flags)
    for title, arguments in (
        (f"Configuring {shim.title}", ("-S", project, "-B", build, *flags)),
        (f"Compiling {shim.title}", ("--build", build, "--config", "MinSizeRel")),
    ):
        run_step(title, (cmake, *arguments), flavours.build_remedy("cpu"), build_environment("cpu"))
    return next(x for x in (build / "bin").iterdir() if x.suffix in (".so", ".dll", ".dylib"))
