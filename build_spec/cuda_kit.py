"""The parts of the CUDA toolkit that a portable build links and ships."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from build_spec.engine_source import build_tools
from build_spec.flavours import find_nvcc
from build_spec.prerequisites import SetupError
from build_spec.steps import CHECK_NETWORK, cache_folder, exclusive, pip, run_step, say

_SHIPPED = ("cudart", "cublas", "cublasLt")
_LIBRARY_FOLDERS = ("lib64", "lib", "lib/x86_64-linux-gnu", "bin", "bin/x64")


@dataclass(frozen=True)
class CudaKit:
    cmake_flags: tuple[str, ...]
    # With these beside the backend, a driver is all that a user needs.
    libraries: tuple[Path, ...]
    include_folders: tuple[Path, ...]


def complete_kit() -> CudaKit:
    major, minor = _ask_nvcc(r"release (\d+)\.(\d+)", "--version")
    # The nvcc on the PATH may be a link or a script that lies far from its toolkit.
    toolkit = Path(*_ask_nvcc(r"#\$ _HERE_=(.+)", "--dryrun", "-E", "any.cu")).resolve().parent
    # Debian's toolkit keeps its libraries with the system's.
    roots = [toolkit, Path("/usr")]
    # Named, so that CMake takes no other, and so that another toolkit gets a build of its own.
    flags = [f"-DCUDAToolkit_ROOT={toolkit.as_posix()}"]
    if sys.platform == "linux" and not _find("cublas", major, roots):
        extra = _packaged_cublas(major, minor)
        roots.append(extra)
        flags += [f"-DCUDA_{name}_LIBRARY={_find(name, major, roots)}" for name in _SHIPPED[1:]]
        flags += [f"-DCMAKE_{language}_FLAGS=-I{extra}/include" for language in ("CUDA", "CXX")]
        if not any(toolkit.glob("lib*/stubs/libcuda.so")):
            say("This toolkit has no driver stub, so CUDA's virtual memory pool is left out.")
            flags.append("-DGGML_CUDA_NO_VMM=ON")
    found = {name: _find(name, major, roots) for name in _SHIPPED}
    if missing := [name for name, path in found.items() if not path]:
        raise SetupError(
            f"The CUDA toolkit in {toolkit} lacks {' and '.join(missing)}.",
            "Install the whole toolkit, or set CUDACXX to the nvcc of one.",
        )
    headers = (folder for root in roots for folder in root.glob("targets/*/include"))
    include_folders = (*(root / "include" for root in roots), *headers)
    return CudaKit(tuple(flags), tuple(filter(None, found.values())), include_folders)


def _ask_nvcc(pattern: str, *arguments: str) -> tuple[str, ...]:
    nvcc = find_nvcc() or "nvcc"
    answer = subprocess.run([nvcc, *arguments], capture_output=True, text=True)
    if not (match := re.search(pattern, answer.stdout + answer.stderr)):
        raise SetupError(f"{nvcc} does not describe itself.", "Set CUDACXX to a working nvcc.")
    return match.groups()


def _find(name: str, major: str, roots: list[Path]) -> Path | None:
    file = f"{name}64_{major}.dll" if sys.platform == "win32" else f"lib{name}.so.{major}"
    places = (root / folder / file for root in roots for folder in _LIBRARY_FOLDERS)
    return next((place for place in places if place.exists()), None)


def _packaged_cublas(major: str, minor: str) -> Path:
    """For a compiler that came alone: NVIDIA publishes the rest as Python packages."""
    folder = cache_folder() / f"cublas-{major}.{minor}"
    packages = [f"nvidia-{name}=={major}.{minor}.*" for name in ("cublas", "nvml-dev")]
    with exclusive(folder.name):
        if not (folder / "done").exists():
            options = ("--no-deps", "--upgrade", "--target", folder)
            install = pip(build_tools(), "install", *options, *packages)
            run_step("Downloading cuBLAS", install, CHECK_NETWORK)
            (folder / "done").touch()
    return folder / "nvidia" / f"cu{major}"
