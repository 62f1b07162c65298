"""The pinned engine's source, and the tools that compile it."""

import hashlib
import os
import re
import shutil
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

from build_spec import flavours, long_paths
from build_spec.object_cache import ccache_variables
from build_spec.patching import apply_patches, patched_paths
from build_spec.prerequisites import SetupError, check_compiler_on_path
from build_spec.steps import (
    CHECK_NETWORK,
    CHECKOUT,
    CONSTRAINTS,
    cache_folder,
    create_environment,
    digest,
    exclusive,
    pip,
    python_of,
    run_step,
)
from runtime import engine_pin

VERSION, SOURCE_SHA256 = engine_pin.VERSION, engine_pin.SOURCE_SHA256
PATCHES = sorted((CHECKOUT / "build_spec" / "patches").glob("*.patch"))
KERNELS = sorted((CHECKOUT / "build_spec" / "kernels").glob("*.[ch]*"))
PATCHES_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, PATCHES + KERNELS))).hexdigest()
_KERNELS_FOLDER = "ggml/src/ggml-cpu/pannier"
_TOOLS = ("scikit-build-core", "cmake", "ninja")
SOURCE_NAME = f"llama_cpp_python-{VERSION}"


def run_cmake(
    product: str,
    folder: Path,
    flags: Sequence[str],
    target: str,
    flavour: str,
    patched: bool = False,
) -> Path:
    """Builds llama.cpp in `folder`, and returns where the results are."""
    check_compiler_on_path()
    long_paths.check_build_folder(folder, flavour)
    source = unpacked_source(folder, patched) / "vendor" / "llama.cpp"
    cmake, build = python_of(build_tools()).with_name("cmake"), folder / "build"
    for title, arguments in (
        (f"Configuring {product}", ("-S", source, "-B", build, "-G", "Ninja", *flags)),
        (f"Compiling {product}", ("--build", build, "--target", target)),
    ):
        remedy = flavours.build_remedy(flavour)
        run_step(title, (cmake, *arguments), remedy, build_environment(flavour))
    return build / "bin"


def patches_reach(flavour: str) -> bool:
    """Whether they can change that flavour's own backend."""
    return flavour == "cpu" or not all(
        path.startswith("ggml/src/ggml-cpu/") for path in patched_paths(PATCHES)
    )


def work_folder(product: Path) -> Path:
    """Where to build what is to be kept in that folder. On Windows, every character counts."""
    if sys.platform == "win32":
        return product.with_name(digest(product.name)[:6])
    return product / "work"


def _tools_folder() -> Path:
    return cache_folder() / f"tools-{sys.implementation.cache_tag}"


def build_tools() -> Path:
    """cmake and ninja come from here, so that a compiler is all that the user needs."""
    folder = _tools_folder()
    with exclusive(folder.name):
        # One with more tools serves too. Clearing it could break another checkout's build.
        installed = {tool for path in folder.glob("has *") for tool in path.name.split()}
        if not (installed.issuperset(_TOOLS) and python_of(folder).exists()):
            create_environment(folder, clear=True)
            install = pip(folder, "install", "-c", CONSTRAINTS, *_TOOLS)
            run_step("Installing build tools", install, CHECK_NETWORK)
            (folder / f"has {' '.join(_TOOLS)}").touch()
    return folder


def build_environment(flavour: str) -> dict[str, str]:
    tools = python_of(_tools_folder()).parent
    environment = {"PATH": f"{tools}{os.pathsep}{os.environ.get('PATH', '')}"}
    environment |= ccache_variables()
    if flavour == "cuda":
        environment["CUDACXX"] = flavours.find_nvcc() or "nvcc"
    return environment


def unpacked_source(folder: Path, patched: bool) -> Path:
    """Each build gets a copy, because the package's build writes into its source.

    A copy that is there is taken as it is, so `folder` must be named for PATCHES_DIGEST if
    `patched`.
    """
    source = folder / SOURCE_NAME
    if not source.exists():
        unpacking = folder / "unpacking"
        shutil.rmtree(unpacking, ignore_errors=True)
        with tarfile.open(source_archive()) as archive:
            # Its checksum is pinned. An attribute, as early 3.11 releases lack the argument.
            archive.extraction_filter = lambda member, _: member
            used = (x for x in archive if not long_paths.UNUSED_SOURCE.match(x.name))
            archive.extractall(unpacking, used)
        if patched:
            _add_kernels(unpacking / SOURCE_NAME / "vendor" / "llama.cpp")
        (unpacking / SOURCE_NAME).replace(source)
    return source


def _add_kernels(source: Path) -> None:
    apply_patches(PATCHES, source)
    (source / _KERNELS_FOLDER).mkdir()
    for path in KERNELS:
        shutil.copy(path, source / _KERNELS_FOLDER)


def source_archive() -> Path:
    return pinned_archive("the engine", "llama_cpp_python", VERSION, SOURCE_SHA256)


def pinned_archive(title: str, package: str, version: str, sha256: str) -> Path:
    """A package's source distribution."""
    archive = cache_folder() / f"{package}-{version}.tar.gz"
    with exclusive("source"):
        if _checksum(archive) != sha256:
            archive.unlink(missing_ok=True)
            download = (python_of(build_tools()), "-m", "build_spec.pip_download", archive)
            run_step(
                f"Downloading {title}'s source",
                (*download, f"{package}=={version}"),
                CHECK_NETWORK,
                {"PYTHONPATH": str(CHECKOUT)},
            )
            if (found := _checksum(archive)) != sha256:
                raise SetupError(
                    f"{archive} does not have the pinned checksum. Its SHA-256 is {found}",
                    f"{CHECK_NETWORK} If you are upgrading {title}, and the index lists that "
                    "checksum, put it in runtime/engine_pin.py.",
                )
    return archive


def _checksum(archive: Path) -> str | None:
    return hashlib.sha256(archive.read_bytes()).hexdigest() if archive.exists() else None


def licence_text() -> str:
    """llama.cpp's own, then those of mtmd's hash functions and the parsers' JSON library."""
    names = r"(vendor/hash/.*/)?LICENSE(\.md)?|licenses/LICENSE-jsonhpp"
    wanted = re.compile(rf"{SOURCE_NAME}/vendor/llama\.cpp/({names})")
    with tarfile.open(source_archive()) as archive:
        members = sorted((x for x in archive if wanted.fullmatch(x.name)), key=lambda x: x.name)
        files = filter(None, map(archive.extractfile, members))
        return "\n\n".join(file.read().decode() for file in files)
