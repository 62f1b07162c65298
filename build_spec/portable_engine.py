"""Builds the engine's libraries for any machine: every CPU variant, and a GPU backend apart.

Backends are plug-ins here, so all flavours share one build of the rest.
"""

import hashlib
import os
import platform
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from build_spec import cuda_kit, engine_source, flavours
from build_spec.engine import check_buildable
from build_spec.engine_source import PATCHES_DIGEST, SOURCE_SHA256, VERSION, run_cmake, work_folder
from build_spec.object_cache import sharing_flags
from build_spec.shims import shim_libraries
from build_spec.steps import cache_folder, exclusive, say

COMMON_FLAGS = (
    *("-DCMAKE_BUILD_TYPE=Release", "-DBUILD_SHARED_LIBS=ON"),
    *("-DGGML_NATIVE=OFF", "-DGGML_BACKEND_DL=ON"),
    *(f"-DLLAMA_BUILD_{x}=OFF" for x in ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP")),
    # One file for each library, which finds the others beside itself.
    "-DCMAKE_PLATFORM_NO_VERSIONED_SONAME=ON",
    "-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON",
    f"-DCMAKE_INSTALL_RPATH={'@loader_path' if sys.platform == 'darwin' else '$ORIGIN'}",
    # Each would link a library that only happens to be on the building machine.
    *("-DGGML_RPC_RDMA=OFF", "-DGGML_CUDA_NCCL=OFF", "-DGGML_BLAS=OFF"),
)
CORE_FLAGS = (
    *("-DGGML_CPU_ALL_VARIANTS=ON", "-DGGML_RPC=ON", "-DGGML_METAL=OFF"),
    *("-DLLAMA_BUILD_MTMD=ON", "-DMTMD_VIDEO=OFF"),
)
_LIBRARY_SUFFIXES = (".so", ".dll", ".dylib")


def portable_libraries(flavour: str) -> list[Path]:
    libraries = [*built_libraries("cpu", CORE_FLAGS, "all", lambda _: True), *shim_libraries()]
    if flavour != "cpu":
        libraries += _backend(flavour)
    return libraries


def _backend(flavour: str) -> list[Path]:
    check_buildable(flavour)
    target = f"ggml-{flavour}"
    flags = [*flavours.CMAKE_FLAGS[flavour], *shlex.split(os.environ.get("CMAKE_ARGS", ""))]
    needed: Iterable[Path] = ()
    if flavour == "cuda":
        kit = cuda_kit.complete_kit()
        flags, needed = [*kit.cmake_flags, *flags], kit.libraries
    return [*built_libraries(flavour, flags, target, lambda path: target in path.name), *needed]


def built_libraries(
    flavour: str, flags: Sequence[str], target: str, wanted: Callable[[Path], bool]
) -> list[Path]:
    flags = (*COMMON_FLAGS, *flags)
    recipe = (SOURCE_SHA256, flags, sys.platform, platform.machine(), platform.libc_ver())
    patched = engine_source.patches_reach(flavour)
    digest = hashlib.sha256(
        (repr(recipe) + (PATCHES_DIGEST if patched else "")).encode()
    ).hexdigest()[:12]
    folder = cache_folder() / f"portable-{VERSION}-{flavour}-{digest}"
    finished, work = folder / "lib", work_folder(folder)
    with exclusive(folder.name):
        if not finished.exists():
            check_buildable(flavour)
            say(f"The portable engine ({flavour}) is built once, and kept in {folder}")
            if flavour == "cpu":
                flags += sharing_flags()
            results = run_cmake(
                f"the portable engine ({flavour})", work, flags, target, flavour, patched
            )
            for path in list(results.iterdir()):
                if not (path.suffix in _LIBRARY_SUFFIXES and wanted(path)):
                    path.unlink()
            folder.mkdir(exist_ok=True)
            results.replace(finished)
            shutil.rmtree(work)
    return sorted(finished.iterdir())
