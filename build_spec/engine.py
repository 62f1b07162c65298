"""Builds the pinned llama-cpp-python, and llama-server from the same source, once per machine."""

import hashlib
import os
import platform
import shutil
import sys
import tarfile
from pathlib import Path

from build_spec import flavours
from build_spec.prerequisites import SetupError, check_compiler
from build_spec.steps import (
    CHECK_NETWORK,
    CONSTRAINTS,
    cache_folder,
    create_environment,
    exclusive,
    pip,
    python_of,
    run_step,
    say,
)

VERSION = "0.3.38"
SOURCE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
_SOURCE_NAME = f"llama_cpp_python-{VERSION}"
# Nothing calls the multimodal library, which is a quarter of the build's time.
_WHEEL_FLAGS = ("-DGGML_NATIVE=ON", "-DGGML_RPC=ON", "-DLLAVA_BUILD=OFF")
# Nor llama.cpp's helper library, which is larger still. The package forces that option on, so it
# can be turned off only from inside llama.cpp's own project.
_PROJECT_INCLUDE = "set(LLAMA_BUILD_COMMON OFF)\n"
_SERVER_FLAGS = (
    *("-DCMAKE_BUILD_TYPE=Release", "-DLLAMA_BUILD_TESTS=OFF", "-DLLAMA_BUILD_EXAMPLES=OFF"),
    # Both would need the network or more system packages, and neither affects speed.
    *("-DLLAMA_USE_PREBUILT_UI=OFF", "-DLLAMA_OPENSSL=OFF"),
)


def cpu_identity() -> str:
    """A native build runs only on a CPU with the same instructions."""
    if sys.platform == "linux":
        with Path("/proc/cpuinfo").open() as facts:
            return next(
                (x for x in facts if x.startswith(("flags", "Features"))), platform.machine()
            )
    return f"{platform.machine()} {platform.processor()}"


def cached_wheel(flavour: str) -> Path | None:
    return next(_build_folder("engine", flavour, _WHEEL_FLAGS).glob("*.whl"), None)


def check_buildable(flavour: str) -> None:
    check_compiler()
    flavours.check_toolkit(flavour)


def build_wheel(flavour: str) -> Path:
    folder = _build_folder("engine", flavour, _WHEEL_FLAGS)
    with exclusive(folder.name):
        if wheel := cached_wheel(flavour):
            return wheel
        say(f"The engine ({flavour}) is built once, which takes some minutes, and kept in {folder}")
        work = folder / "work"
        source = _unpacked_source(work)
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
                _tools(),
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
            _build_environment(flavour),
        )
        built = next(work.glob("*.whl"))
        wheel = built.replace(folder / built.name)
        shutil.rmtree(work)
        return wheel


def build_llama_server(flavour: str) -> Path:
    folder = _build_folder("llama-server", flavour, _SERVER_FLAGS)
    server = folder / "build" / "bin" / ("llama-server.exe" if os.name == "nt" else "llama-server")
    with exclusive(folder.name):
        if not (folder / "done").exists():
            check_buildable(flavour)
            source = _unpacked_source(folder) / "vendor" / "llama.cpp"
            cmake, build = python_of(_tools()).with_name("cmake"), folder / "build"
            flags = (*_SERVER_FLAGS, *flavours.CMAKE_FLAGS[flavour])
            for title, arguments in (
                ("Configuring llama-server", ("-S", source, "-B", build, "-G", "Ninja", *flags)),
                ("Compiling llama-server", ("--build", build, "--target", "llama-server")),
            ):
                remedy = flavours.build_remedy(flavour)
                run_step(title, (cmake, *arguments), remedy, _build_environment(flavour))
            (folder / "done").touch()
    return server


def _build_folder(product: str, flavour: str, flags: tuple[str, ...]) -> Path:
    recipe = (
        (SOURCE_SHA256, flags, _PROJECT_INCLUDE, flavours.CMAKE_FLAGS[flavour]),
        (sys.platform, platform.libc_ver(), cpu_identity(), os.environ.get("CMAKE_ARGS", "")),
        flavours.nvidia_gpus() if flavour == "cuda" else (),
    )
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    return cache_folder() / f"{product}-{VERSION}-{flavour}-{digest}"


def _tools_folder() -> Path:
    return cache_folder() / f"tools-{sys.implementation.cache_tag}"


def _tools() -> Path:
    """cmake and ninja come from here, so that a compiler is all that the user needs."""
    folder = _tools_folder()
    with exclusive(folder.name):
        if not ((folder / "done").exists() and python_of(folder).exists()):
            create_environment(folder, clear=True)
            install = pip(
                folder, "install", "-c", CONSTRAINTS, "scikit-build-core", "cmake", "ninja"
            )
            run_step("Installing build tools", install, CHECK_NETWORK)
            (folder / "done").touch()
    return folder


def _build_environment(flavour: str) -> dict[str, str]:
    tools = python_of(_tools_folder()).parent
    environment = {"PATH": f"{tools}{os.pathsep}{os.environ.get('PATH', '')}"}
    if flavour == "cuda":
        environment["CUDACXX"] = flavours.find_nvcc() or "nvcc"
    return environment


def _unpacked_source(folder: Path) -> Path:
    """Each build gets a copy, because the package's build writes into its source."""
    source = folder / _SOURCE_NAME
    if not source.exists():
        unpacking = folder / "unpacking"
        shutil.rmtree(unpacking, ignore_errors=True)
        with tarfile.open(_source_archive()) as archive:
            # Its checksum is pinned. An attribute, as early 3.11 releases lack the argument.
            archive.extraction_filter = lambda member, _: member
            archive.extractall(unpacking)
        (unpacking / _SOURCE_NAME).replace(source)
    return source


def _source_archive() -> Path:
    archive = cache_folder() / f"{_SOURCE_NAME}.tar.gz"
    with exclusive("source"):
        if not _is_the_pinned_source(archive):
            archive.unlink(missing_ok=True)
            options = ("--no-deps", "--no-binary", ":all:", "--no-build-isolation")
            download = pip(
                _tools(), "download", *options, "-d", archive.parent, f"llama-cpp-python=={VERSION}"
            )
            run_step(
                "Downloading the engine's source",
                download,
                CHECK_NETWORK,
                _build_environment("cpu"),
            )
        if not _is_the_pinned_source(archive):
            raise SetupError(f"{archive} does not have the pinned checksum.", CHECK_NETWORK)
    return archive


def _is_the_pinned_source(archive: Path) -> bool:
    return archive.exists() and hashlib.sha256(archive.read_bytes()).hexdigest() == SOURCE_SHA256
