"""The engine's builds, and which one this machine should get."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from build_spec.prerequisites import SetupError
from build_spec.steps import say

CMAKE_FLAGS = {
    "cpu": ("-DGGML_METAL=OFF",),
    "cuda": ("-DGGML_CUDA=ON",),
    "vulkan": ("-DGGML_VULKAN=ON", "-DGGML_METAL=OFF"),
    "metal": ("-DGGML_METAL=ON",),
}
_GET_CUDA = (
    "Install NVIDIA's CUDA Toolkit with cuBLAS (Debian or Ubuntu: sudo apt install "
    "nvidia-cuda-toolkit), then start run.py with --flavour cuda."
)
_GET_VULKAN = (
    "Install the Vulkan SDK (Debian 13 or Ubuntu 24.04: sudo apt install libvulkan-dev glslc "
    "spirv-headers). Debian 12's headers are too old."
)


def detect() -> str:
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return "metal"
    if not nvidia_gpus():
        return "cpu"
    if find_nvcc():
        return "cuda"
    say(f"There is an NVIDIA GPU but no nvcc, so the engine is built for the CPU. {_GET_CUDA}")
    return "cpu"


def nvidia_gpus() -> list[str]:
    """As the driver reports them. A toolkit alone is no GPU."""
    try:
        listing = subprocess.run(
            ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"],
            capture_output=True,
            text=True,
            timeout=20,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return [name for name in listing.stdout.splitlines() if name.strip()]


def find_nvcc() -> str | None:
    # NVIDIA's installer leaves it off the PATH.
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"))
    candidates = (os.environ.get("CUDACXX", "nvcc"), str(toolkit / "bin" / "nvcc"))
    return next(filter(None, map(shutil.which, candidates)), None)


def check_toolkit(flavour: str) -> None:
    if flavour == "cuda" and not find_nvcc():
        raise SetupError("The cuda flavour needs nvcc, which was not found.", _GET_CUDA)
    if flavour == "vulkan" and not (shutil.which("glslc") or os.environ.get("VULKAN_SDK")):
        raise SetupError("The vulkan flavour needs glslc, which was not found.", _GET_VULKAN)
    if flavour == "metal" and sys.platform != "darwin":
        raise SetupError("Metal exists only on macOS.", "Choose the flavour cpu, cuda or vulkan.")


def build_remedy(flavour: str) -> str:
    if toolkit := {"cuda": _GET_CUDA, "vulkan": _GET_VULKAN}.get(flavour):
        return f"{toolkit} Until then, --flavour cpu runs without the GPU."
    return "The compiler must know C++17, and the build needs 2 GB of free disk and RAM."


def cpu_identity() -> str:
    """A native build runs only on a CPU with the same instructions."""
    if sys.platform == "linux":
        with Path("/proc/cpuinfo").open() as facts:
            return next(
                (x for x in facts if x.startswith(("flags", "Features"))), platform.machine()
            )
    return f"{platform.machine()} {platform.processor()}"
