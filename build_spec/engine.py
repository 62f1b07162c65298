"""Builds the pinned llama-cpp-python, and llama-server from the same source, once per machine."""

import hashlib
import os
import platform
import shutil
import sys
from pathlib import Path

from build_spec import flavours, long_paths
from build_spec.engine_source import (
    PATCHES_DIGEST,
    SOURCE_SHA256,
    VERSION,
    build_environment,
    build_tools,
    run_cmake,
    unpacked_source,
    work_folder,
)
from build_spec.prerequisites import check_compiler
from build_spec.steps import (
    cache_folder,
    exclusive,
    pip,
    run_step,
    say,
)

_WHEEL_FLAGS = ("-DGGML_NATIVE=ON", "-DGGML_RPC=ON", "-DLLAVA_BUILD=ON", "-DMTMD_VIDEO=OFF")
# Nothing calls llama.cpp's helper library, which is slow to build. The package forces
# that option on, so it can be turned off only from inside llama.cpp's own project.
_PROJECT_INCLUDE = "set(LLAMA_BUILD_COMMON OFF)\n"
_SERVER_FLAGS = (
    *("-DCMAKE_BUILD_TYPE=Release", "-DLLAMA_BUILD_TESTS=OFF", "-DLLAMA_BUILD_EXAMPLES=OFF"),
    # Both would need the network or more system packages, and neither affects speed.
    *("-DLLAMA_USE_PREBUILT_UI=OFF", "-DLLAMA_OPENSSL=OFF"),
)


def cached_wheel(flavour: str) -> Path | None:
    return next(
        _build_folder("engine", flavour, (*_WHEEL_FLAGS, PATCHES_DIGEST)).glob("*.whl"), None
    )


def check_buildable(flavour: str) -> None:
    check_compiler()
    flavours.check_toolkit(flavour)
    long_paths.check_build_folder(work_folder(cache_folder() / flavour), flavour)


def build_wheel(flavour: str) -> Path:
    folder = _build_folder("engine", flavour, (*_WHEEL_FLAGS, PATCHES_DIGEST))
    with exclusive(folder.name):
        if wheel := cached_wheel(flavour):
            return wheel
        say(f"The engine ({flavour}) is built once, which takes some minutes, and kept in {folder}")
        work = work_folder(folder)
        source = unpacked_source(work, patched=True)
        include = work / "project.cmake"
        if not include.exists():
            include.write_text(_PROJECT_INCLUDE)
        flags = (
            *_WHEEL_FLAGS,
            *flavours.CMAKE_FLAGS[flavour],
            f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={include.as_posix()}",
        )
        # The build folder outlives an interruption, so the next run compiles only what is left.
        settings = ("-C", f"build-dir={work / 'build'}", "-C", f"cmake.args={';'.join(flags)}")
        run_step(
            "Compiling the engine",
            pip(
                build_tools(),
                "wheel",
                "-v",
                "--no-deps",
                "--no-build-isolation",
                *settings,
                "-w",
                work,
                source,
            ),
            flavours.build_remedy(flavour),
            build_environment(flavour),
        )
        built = next(work.glob("*.whl"))
        folder.mkdir(exist_ok=True)
        wheel = built.replace(folder / built.name)
        shutil.rmtree(work)
        return wheel


def build_llama_server(flavour: str) -> Path:
    folder = _build_folder("llama-server", flavour, _SERVER_FLAGS)
    server = folder / "build" / "bin" / ("llama-server.exe" if os.name == "nt" else "llama-server")
    with exclusive(folder.name):
        if not (folder / "done").exists():
            check_buildable(flavour)
            flags = (*_SERVER_FLAGS, *flavours.CMAKE_FLAGS[flavour])
            run_cmake("llama-server", folder, flags, "llama-server", flavour)
            (folder / "done").touch()
    return server


def build_stock_cpu_backend() -> Path:
    """The folder of an unpatched ggml-cpu library, for tests and benchmarks to compare with."""
    folder = _build_folder("stock-backend", "cpu", _SERVER_FLAGS)
    with exclusive(folder.name):
        if not (folder / "done").exists():
            run_cmake("the unpatched kernels", folder, _SERVER_FLAGS, "ggml-cpu", "cpu")
            (folder / "done").touch()
    return folder / "build" / "bin"


def _build_folder(product: str, flavour: str, flags: tuple[str, ...]) -> Path:
    recipe = (
        (SOURCE_SHA256, flags, _PROJECT_INCLUDE, flavours.CMAKE_FLAGS[flavour]),
        (
            sys.platform,
            platform.libc_ver(),
            flavours.cpu_identity(),
            os.environ.get("CMAKE_ARGS", ""),
        ),
        flavours.nvidia_gpus() if flavour == "cuda" else (),
    )
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    return cache_folder() / f"{product}-{VERSION}-{flavour}-{digest}"
